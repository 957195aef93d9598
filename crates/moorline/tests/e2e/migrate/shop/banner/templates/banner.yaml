apiVersion: v1
kind: ConfigMap
metadata:
  name: banner
data: {{ toJson .Values.lines }}
