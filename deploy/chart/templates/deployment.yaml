{{- if and (gt (int .Values.replicas) 1) (not .Values.database.existingSecret) }}
{{- fail "More than one replica needs database.existingSecret" }}
{{- end }}
{{- if not (kindIs "string" .Values.image.tag) }}
{{- fail "Put image.tag in quotes, or use --set-string" }}
{{- end }}
{{- $scheme := include "rayplex.scheme" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "rayplex.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  {{- if gt (int .Values.replicas) 1 }}
  # A standby is never ready, so a rollout must neither wait for one nor count that as a failure.
  progressDeadlineSeconds: 2147483647
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 100%, maxSurge: 0}
  {{- else }}
  strategy:
    type: Recreate
  {{- end }}
  selector:
    matchLabels:
      {{- include "rayplex.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "rayplex.labels" . | nindent 8 }}
      annotations: {{ .Values.podAnnotations | toJson }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      # The Service's own variables would be taken for settings.
      enableServiceLinks: false
      imagePullSecrets: {{ .Values.image.pullSecrets | toJson }}
      nodeSelector: {{ .Values.nodeSelector | toJson }}
      tolerations: {{ .Values.tolerations | toJson }}
      {{- $others := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" (include "rayplex.selector" . | fromYaml)) }}
      affinity:
        {{- if eq .Values.persistence.accessMode "ReadWriteMany" }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - { weight: 100, podAffinityTerm: {{ $others | toJson }} }
        {{- else }}
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution: [{{ $others | toJson }}]
        {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: {{ required "image.repository is required" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - server
            - --host=0.0.0.0
            - --port=8700
            - --dashboard-port=8701
            - --namespace={{ first .Values.namespaces }}
            {{- if .Values.tls.secretName }}
            - --tls-cert=/etc/rayplex/tls/tls.crt
            - --tls-key=/etc/rayplex/tls/tls.key
            {{- end }}
          env:
            - name: RAYPLEX_HOME
              value: /var/lib/rayplex/home
            - name: RAYPLEX_URL_FOR_PODS
              value: {{ .Values.urlForPods | default (printf "%s://%s.%s.svc:8700" $scheme .Release.Name .Release.Namespace) }}
            - name: RAYPLEX_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ include "rayplex.secret" . | quote }}, key: admin-token}
            - name: RAYPLEX_SECRET_KEY
              valueFrom:
                secretKeyRef: {name: {{ include "rayplex.secret" . | quote }}, key: secret-key}
            {{- with .Values.database.existingSecret }}
            - name: RAYPLEX_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: {{ . | quote }}, key: url}
            {{- end }}
            {{- if .Values.ingress.host }}
            - name: RAYPLEX_DASHBOARD_URL
              value: {{ if .Values.ingress.tlsSecretName }}https{{ else }}http{{ end }}://{{ .Values.ingress.dashboardHost }}
            # So that links and cookies follow the scheme that the ingress reports.
            - name: FORWARDED_ALLOW_IPS
              value: "*"
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: api, containerPort: 8700}
            - {name: dashboards, containerPort: 8701}
          startupProbe:
            httpGet: { path: /healthz, port: api, scheme: {{ upper $scheme }} }
            periodSeconds: 1
            failureThreshold: 600
          livenessProbe:
            httpGet: { path: /healthz, port: api, scheme: {{ upper $scheme }} }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: api, scheme: {{ upper $scheme }} }
            periodSeconds: 1
            timeoutSeconds: 3
          resources: {{ .Values.resources | toJson }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /var/lib/rayplex}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.tls.secretName }}
            - {name: tls, mountPath: /etc/rayplex/tls, readOnly: true}
            {{- end }}
      volumes:
        - name: home
          persistentVolumeClaim: { claimName: {{ .Values.persistence.existingClaim | default .Release.Name | quote }} }
        - {name: tmp, emptyDir: {}}
        {{- with .Values.tls.secretName }}
        - name: tls
          secret: { secretName: {{ . | quote }} }
        {{- end }}
