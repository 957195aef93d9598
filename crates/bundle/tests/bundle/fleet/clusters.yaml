apiVersion: v1
kind: List
items:
  - apiVersion: fleet.cattle.io/v1alpha1
    kind: Cluster
    metadata:
      name: dev
      namespace: fleet-default
      labels: {env: dev, size: "3", management.cattle.io/cluster-display-name: playground, provider.cattle.io/kind: k3s}
      annotations: {owner: team-a, field.cattle.io/hidden: x}
    spec:
      templateValues: {zones: [a, b], memory: 1000000, nested: {debug: true}}
  - apiVersion: fleet.cattle.io/v1alpha1
    kind: Cluster
    metadata:
      name: prod
      namespace: fleet-default
      labels: {env: prod, size: "10", region: eu}
    spec:
      templateValues: {zones: [c], memory: 1.5, nested: {}}
  - apiVersion: fleet.cattle.io/v1alpha1
    kind: Cluster
    metadata:
      name: bare
      namespace: fleet-default
      labels: {provider.cattle.io/kind: k3s}
    spec: {}
  - apiVersion: fleet.cattle.io/v1alpha1
    kind: ClusterGroup
    metadata: {name: default, namespace: fleet-default}
    spec: {selector: {matchLabels: {env: dev}}}
  - apiVersion: fleet.cattle.io/v1alpha1
    kind: ClusterGroup
    metadata: {name: europe, namespace: fleet-default, labels: {law: gdpr}}
    spec: {selector: {matchLabels: {region: eu}}}
  - apiVersion: fleet.cattle.io/v1alpha1
    kind: ClusterGroup
    metadata: {name: live, namespace: fleet-default, labels: {tier: gold}}
    spec: {selector: {matchLabels: {env: prod}}}
