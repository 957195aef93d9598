apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: peers.balancer.example.com
spec:
  group: balancer.example.com
  scope: Namespaced
  names:
    kind: Peer
    plural: peers
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          x-kubernetes-preserve-unknown-fields: true
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        service:
          namespace: {{ .Release.Namespace }}
          name: webhook
        # A placeholder. The controller replaces it with the CA that it generates.
        caBundle: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJKakNCelFJVUlSaE5DZ0ZrN0lML0Z2cGgzMzQ4Vy9YWlliZ3dDZ1lJS29aSXpqMEVBd0l3RmpFVU1CSUcKQTFVRUF3d0xjR3hoWTJWb2IyeGtaWEl3SGhjTk1qQXdNVEF4TURBd01EQXdXaGNOTWpFd01UQXhNREF3TURBdwpXakFXTVJRd0VnWURWUVFEREF0d2JHRmpaV2h2YkdSbGNqQlpNQk1HQnlxR1NNNDlBZ0VHQ0NxR1NNNDlBd0VICkEwSUFCUERLcW02VVR2RkJ4UXJTT0krUWlRUTIrU0VyVzM1ZGU3Q0FhNTcraW1GdkFGNDZJWHZlb1lxVkNPVWMKVlRZa0FKKzlHWlJmN284V0xpNDNYbjgxckh3d0NnWUlLb1pJemowRUF3SURTQUF3UlFJZ08zVWJ4MWdXN1FPNgo2V29KaVBaVGVDaGhYbUp0Y3R5R0Z5MnM3cTl5eGlvQ0lRRG1seGJnbEs0Q2x3eGtERkJINUVwc2trSEJlNkNWClNPU3lSdDRnY0Z1YjF3PT0KLS0tLS1FTkQgQ0VSVElGSUNBVEUtLS0tLQo=
