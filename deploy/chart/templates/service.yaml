apiVersion: v1
kind: Service
metadata:
  {{- include "rayplex.metadata" . | nindent 2 }}
  annotations: {{ .Values.service.annotations | toJson }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "rayplex.selector" . | nindent 4 }}
  ports:
    - { name: api, port: 8700, targetPort: api, appProtocol: {{ include "rayplex.scheme" . }} }
    - { name: dashboards, port: 8701, targetPort: dashboards, appProtocol: {{ include "rayplex.scheme" . }} }
