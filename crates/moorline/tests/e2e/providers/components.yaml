# A provider in miniature. The tests fill in @NAME@ and @VERSION@.
apiVersion: v1
kind: Namespace
metadata: {name: upstream}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: manager, namespace: upstream}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "@NAME@-manager"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, name: manager, namespace: upstream}]
---
apiVersion: v1
kind: Service
metadata: {name: "only-in-@SLUG@", namespace: upstream}
spec: {clusterIP: None}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: "@NAME@-controller-manager", namespace: upstream}
spec:
  selector: {matchLabels: {app: "@NAME@"}}
  template:
    metadata: {labels: {app: "@NAME@"}}
    spec:
      serviceAccountName: manager
      containers:
        - name: manager
          image: "@NAME@:@VERSION@"
          args: ["--diagnostics-address=${DIAGNOSTICS:=:8443}"]
