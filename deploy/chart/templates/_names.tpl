{{- define "rayplex.selector" -}}
app.kubernetes.io/name: rayplex
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "rayplex.labels" -}}
{{ include "rayplex.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "rayplex.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "rayplex.labels" . | nindent 2 }}
{{- end }}

{{- define "rayplex.secret" -}}
{{ .Values.existingSecret | default .Release.Name }}
{{- end }}

{{- define "rayplex.scheme" -}}
{{ if .Values.tls.secretName }}https{{ else }}http{{ end }}
{{- end }}
