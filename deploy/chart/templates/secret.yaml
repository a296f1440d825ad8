{{- if not .Values.existingSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace .Release.Name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "rayplex.metadata" . | nindent 2 }}
  annotations:
    # Without its key, the secrets in the database cannot be read.
    helm.sh/resource-policy: keep
data:
  {{- range list "admin-token" "secret-key" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 48 | b64enc) }}
  {{- end }}
{{- end }}
