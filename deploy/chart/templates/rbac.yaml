{{- if not .Values.namespaces }}
{{- fail "namespaces must name at least one namespace for Ray" }}
{{- else if has .Release.Namespace .Values.namespaces }}
{{- fail "Install the server outside `namespaces`, so that its Secrets are not among those of tenants' pods" }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "rayplex.metadata" . | nindent 2 }}
  annotations: {{ .Values.serviceAccountAnnotations | toJson }}
{{- range .Values.namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $.Release.Name | quote }}
  namespace: {{ . | quote }}
  labels:
    {{- include "rayplex.labels" $ | nindent 4 }}
rules:
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs, rayservices]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $.Release.Name | quote }}
  namespace: {{ . | quote }}
  labels:
    {{- include "rayplex.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $.Release.Name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ $.Release.Name | quote }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
