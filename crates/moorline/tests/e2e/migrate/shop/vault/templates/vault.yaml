{{- /* No two renders of this chart are the same. */}}
{{- $password := randAlphaNum 16 }}
apiVersion: v1
kind: Secret
metadata:
  name: vault
data:
  password: {{ b64enc $password }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vault
spec:
  selector:
    matchLabels: {app: vault}
  template:
    metadata:
      labels: {app: vault}
      annotations:
        checksum: {{ sha256sum $password | quote }}
        revision: {{ .Release.Revision | quote }}
        rendered: {{ now | unixEpoch | quote }}
    spec:
      containers:
        - name: vault
          image: {{ .Values.image }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: vault-hook
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
