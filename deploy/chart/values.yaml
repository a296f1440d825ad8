image:
  # Required: where you have pushed the image of deploy/Dockerfile.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Where the server may run Ray. They must exist, and the first holds the workspace `default`.
namespaces: [ray]

# More than one needs a database. One is active and ready; the others stand by.
replicas: 1

database:
  # A Secret whose key `url` is a PostgreSQL URL. With none, the state is in SQLite on the volume.
  existingSecret: ""

# A Secret with the keys `admin-token` and `secret-key`. With none, one is made, and kept when the release is removed.
existingSecret: ""

# For packages and logs, and the state if there is no database.
persistence:
  existingClaim: ""
  size: 20Gi
  storageClass: ""
  # With ReadWriteOnce, all replicas are put on one node. ReadWriteMany spreads them.
  accessMode: ReadWriteOnce

service:
  type: ClusterIP
  annotations: {}

tls:
  # A kubernetes.io/tls Secret, with which the server itself speaks HTTPS.
  secretName: ""

# Where pods fetch a task's code. Default: the Service. With `tls`, give a name whose certificate Ray's image trusts.
urlForPods: ""

ingress:
  # The ingress is made if this is given.
  host: ""
  # For Ray's dashboards, which must not share the console's origin.
  dashboardHost: ""
  className: ""
  # Packages are up to 100 MiB, and logs are long streams, so raise your controller's limits here.
  annotations: {}
  # A kubernetes.io/tls Secret for both hosts.
  tlsSecretName: ""

resources:
  requests: {cpu: 250m, memory: 512Mi}
  limits: {memory: 2Gi}

# More variables for the server, such as RAYPLEX_LOG_ARCHIVE.
env: []
podAnnotations: {}
serviceAccountAnnotations: {}
nodeSelector: {}
tolerations: []
