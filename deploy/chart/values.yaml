# No image is published. Build one with "make dist", push it, and name it here.
image:
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Write nothing to any cluster, and hold only the permission to read.
observe: false

# More than one needs a database.
replicas: 1
database:
  # A Secret that holds a postgres:// URL. Without one, the history is a SQLite file on the volume.
  secretName: ""
  secretKey: url

# The volume of each pod. Kubernetes cannot change these after the install.
persistence:
  # Without it, the history is lost with the pod.
  enabled: true
  size: 10Gi
  # Empty is the cluster's default.
  storageClassName: ""

ingress:
  enabled: false
  className: ""
  annotations: {}
  host: ""
  # Headway then serves under this path, so the Ingress must not rewrite it.
  path: /
  # A Secret with the host's certificate.
  tlsSecretName: ""

# A Secret of the type kubernetes.io/tls. With it, Headway's own port speaks only HTTPS.
tlsSecretName: ""

# Addresses or CIDR ranges whose X-Forwarded-For is believed, such as those of the Ingress controller's pods.
trustedProxies: []

# Config management plugins, by name. Each runs in a sidecar. For example:
#
#   fill:
#     image: busybox
#     spec:  # That of its plugin.yaml.
#       discover: {fileName: "*.tmpl"}
#       generate: {command: [sh, -c, "cat *.tmpl"]}
#
# Each may also have env, envFrom, resources, securityContext and volumeMounts.
plugins: {}

metrics:
  # Serve /metrics on port 8082 with no sign-in. It names every app. A ServiceMonitor turns this on too.
  enabled: false
  # These two need the Prometheus Operator. Give them the labels that your Prometheus selects by.
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
  alertRules:
    enabled: false
    labels: {}

rbac:
  # Off, Headway may deploy only where you bind the ClusterRole that the install's notes name.
  deployEverywhere: true
serviceAccount:
  # For a cloud identity.
  annotations: {}

# More flags of "headway serve", such as --operation-timeout=2h.
extraArgs: []
env: []
volumes: []
volumeMounts: []

resources:
  requests: {cpu: 100m, memory: 256Mi}
podSecurityContext:
  runAsNonRoot: true
  # On OpenShift, set these three to null.
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
