{{- define "moorline.account" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .name }}
  namespace: {{ .namespace | quote }}
  {{- with .annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}

{{- /* Gives the account `name` a Role or a ClusterRole. A binding's role cannot change, so it is part of its name. */}}
{{- define "moorline.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  name: {{ list .name .role | uniq | join ":" | quote }}
  {{- if eq .kind "Role" }}
  namespace: {{ .namespace | quote }}
  {{- end }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .role | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ .name }}
    namespace: {{ .namespace | quote }}
{{- end }}

{{- /* What every pod has. */}}
{{- define "moorline.pod" -}}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" "initContainers" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "moorline.container" -}}
image: {{ required "set image to one that was built from moorline's Dockerfile" .Values.image | quote }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "moorline.env" -}}
- {name: MOORLINE_CACHE, value: /tmp/cache}
{{- $given := list }}
{{- range .Values.env }}
{{- $given = append $given .name }}
- {{ toJson . }}
{{- end }}
{{- if not (has "MALLOC_ARENA_MAX" $given) }}
# Otherwise glibc keeps a heap for each thread, and what a render frees in one is of no use to the others.
- {name: MALLOC_ARENA_MAX, value: "1"}
{{- end }}
{{- if not (has "GLIBC_TUNABLES" $given) }}
# A freed block in a thread's cache keeps its neighbours from merging, which can take several times the memory.
- {name: GLIBC_TUNABLES, value: glibc.malloc.tcache_count=0}
{{- end }}
{{- end }}
