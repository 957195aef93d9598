# hub, or agent.
role: hub

# An image built from the Dockerfile. Required.
image: ""
imagePullSecrets: []

# A hub's replicas share its work. Of an agent's, one leads and the others stand by.
replicas: 1
# text or json.
logFormat: json
# Install and upgrade this cluster's Cluster API providers.
clusterApi: false

resources:
  requests: {cpu: 50m, memory: 64Mi}
env: []
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podAnnotations: {}

# For a cloud's workload identity, and for bringing in certificates, exec plugins and credential helpers.
podLabels: {}
serviceAccountAnnotations: {}
initContainers: []
volumes: []
volumeMounts: []

# The hub's API server, as agents reach it. A hub puts it in registration tokens, and an agent dials it.
apiServerURL: ""

# For a hub.

# One Deployment for each. "" serves whatever has no shard label.
shards: [""]
# The ClusterRole with which it deploys to its own cluster; "" for none.
localRole: cluster-admin
# Its execPlugins, credentialHelpers and kubeConfigSecrets, as docs/networks.md describes them, and the sopsNamespaces
# of docs/secrets.md. An agent takes only the last.
access: {}

# A dashboard for the whole team, as docs/dashboard.md describes it.
dashboard:
  enabled: false
  # Such as https://moorline.example.com. The provider must accept URL/callback as a redirect URI.
  url: ""
  replicas: 2
  readOnly: false
  sessionLifetime: 8h
  oidc:
    issuerURL: ""
    clientID: ""
    # A Secret in this namespace with the key clientSecret; "" for a public client.
    secretName: ""
    # Authorities to trust for the provider, as PEM.
    ca: ""
    scopes: [email, profile]
    usernameClaim: email
    usernamePrefix: "oidc:"
    groupsClaim: groups
    groupsPrefix: "oidc:"
  ingress:
    enabled: true
    className: ""
    annotations: {}
    tlsSecretName: ""
  resources:
    requests: {cpu: 20m, memory: 64Mi}
  serviceAccountAnnotations: {}

# For an agent. A registration token's values supply apiServerURL and the next three, unless `moorline join` has
# enrolled the cluster already.

apiServerCA: ""
clusterNamespace: ""
token: ""
# The labels of a Cluster that has to be created.
labels: {}
# The spec.clientID of a Cluster that was prepared for this one.
clientID: ""
checkinInterval: 1m
