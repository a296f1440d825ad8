{{- with .Values.ingress }}
{{- if .host }}
{{- if or (not .dashboardHost) (eq .host .dashboardHost) }}
{{- fail "ingress.dashboardHost must be a second host: Ray's dashboards serve what tenants write" }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "rayplex.metadata" $ | nindent 2 }}
  annotations: {{ .annotations | toJson }}
spec:
  {{- with .className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  {{- if .tlsSecretName }}
  tls:
    - hosts: {{ list .host .dashboardHost | toJson }}
      secretName: {{ .tlsSecretName | quote }}
  {{- end }}
  rules:
    {{- range $port, $host := dict "api" .host "dashboards" .dashboardHost }}
    - host: {{ $host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ $.Release.Name | quote }}
                port: { name: {{ $port }} }
    {{- end }}
{{- end }}
{{- end }}
