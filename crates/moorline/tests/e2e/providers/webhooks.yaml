# What an infrastructure provider adds: credentials, a kind, and webhooks with the placeholder for their CA.
apiVersion: v1
kind: Secret
metadata: {name: credentials, namespace: upstream}
stringData:
  key: ${ACME_KEY}
  region: ${ACME_REGION}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: acmeclusters.infrastructure.cluster.x-k8s.io
  annotations: {cert-manager.io/inject-ca-from: upstream/serving}
spec:
  group: infrastructure.cluster.x-k8s.io
  scope: Namespaced
  names: {kind: AcmeCluster, plural: acmeclusters}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        caBundle: Cg==
        service: {name: webhook, namespace: upstream}
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: As of @VERSION@.
          type: object
          x-kubernetes-preserve-unknown-fields: true
---
apiVersion: v1
kind: Service
metadata: {name: webhook, namespace: upstream}
spec:
  ports: [{port: 443}]
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: serving, namespace: upstream}
spec:
  secretName: serving
  dnsNames: [webhook.upstream.svc]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: acme
  annotations: {cert-manager.io/inject-ca-from: upstream/serving}
webhooks:
  - name: validation.acme.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      caBundle: Cg==
      service: {name: webhook, namespace: upstream}
    rules:
      - apiGroups: [infrastructure.cluster.x-k8s.io]
        apiVersions: [v1beta1]
        operations: [CREATE, UPDATE]
        resources: [acmeclusters]
