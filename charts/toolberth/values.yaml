# For a parent chart's `condition`. It has no other use: false is refused.
enabled: true

# The address that MCP clients use, such as https://mcp.example.com. It sets the OAuth resource and the default
# audience of tokens. Default: the gateway's Service.
publicUrl: ""
# The address at which backends reach the gateway. It starts the `iss` of assertions. Default: the gateway's Service.
issuerUrl: ""

# These are shared with a parent chart and its other charts.
global:
  # A mirror, as HOST or HOST/PATH. It takes the place of the registry in the name of each image, Valkey's too.
  imageRegistry: ""
  # Names of Secrets, beside image.pullSecrets.
  imagePullSecrets: []

image:
  repository: toolberth
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# error, warn, info, debug or trace.
logLevel: info

crds:
  enabled: true
  # Keeps the definitions, and so every tenant and tool, when the release is uninstalled, or Argo CD prunes it.
  keep: true

rbac:
  # Lets the built-in view role read AgentTools, and edit and admin write them.
  aggregate: true
  # Tools with an API key or a private certificate authority need this. The operator asks only for Secrets labelled
  # toolberth.dev/credential, but RBAC cannot hold it to that: it may list them all.
  toolSecrets: true

# Has kubectl apply refuse a spec that is faulty in itself. While no operator answers, everything is admitted. The operator
# may then patch this one webhook configuration, with which it could be shown any write to the API server.
webhook:
  enabled: true

# Looks for tools only in these namespaces, and gets no access to any other. Default: all.
watchNamespaces: []

# The keys that sign assertions.
signingKeys:
  # 0s: only on request.
  rotateEvery: 2160h
  # How long a new key is published before it signs, and an old one after. Keep it above the time for which your
  # services cache keys.
  overlap: 1h

# Each of these lets a tool's author reach whatever the gateway can reach.
backends:
  allowExternalName: false
  allowSelectorless: false
  allowGateway: false

# Holds rate limits, idempotency records and approvals for all gateways.
valkey:
  # With this off and no external store, they are kept in the memory of a single gateway.
  bundled: true
  # Default: the one in Chart.yaml for a new install. An upgrade keeps the one that runs, since protected writes are refused
  # while this single pod restarts.
  image: ""
  # When it is full, writes that need a record are refused. Keep it well below the memory limit.
  maxMemory: 384mb
  storage:
    # It can grow later, where the StorageClass allows that. The class cannot change.
    size: 2Gi
    # Default: the cluster's default StorageClass.
    className: ""
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 768Mi}
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  # Your own Valkey or Redis, in place of the bundled one. Each Secret is {name: NAME, key: KEY}, in this namespace.
  external:
    # redis://HOST:PORT, also in cluster mode, or redis+sentinel://HOST:PORT,HOST:PORT/PRIMARY. For TLS, write rediss.
    url: ""
    passwordSecret: {}
    sentinelPasswordSecret: {}
    caSecret: {}
    # Where the store has replicas, a change counts only once they have it. Turn this off only if no failover loses a change.
    waitForReplica: true

audit:
  # {name: NAME, key: KEY} of a Secret that holds a postgres:// URL. Without it, the trail is only on stdout.
  urlSecret: {}
  # For a private certificate authority; the URL then needs sslmode=verify-full.
  caSecret: {}
  # 0s keeps records for ever.
  retention: 8760h

# A Job tries your own Valkey and the audit store after each install and upgrade, which fail if it does.
checkStores: true

gateway:
  replicas: 2
  # With this on, replicas is the least number. It needs the metrics API.
  autoscaling:
    enabled: false
    maxReplicas: 10
    cpuPercent: 70
  # A kubernetes.io/tls Secret. A second Service, NAME-gateway-tls, then serves TLS on port 443, and alone gets the type
  # and annotations below. A renewal needs no restart.
  tlsSecret: ""
  service:
    type: ClusterIP
    port: 8080
    annotations: {}
  # Web origins whose pages may call, beside that of publicUrl.
  allowedOrigins: []
  maxBodyBytes: 1048576
  maxConnections: 16384
  headerTimeout: 10s
  # How long running calls may take to finish when a pod stops. The pod ends as soon as they have. The default outlasts the
  # longest timeout that a tool may have.
  shutdownGraceSeconds: 610
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

operator:
  # One leads, and the others stand by.
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

# Both take their host from publicUrl, and route the well-known paths too.
ingress:
  enabled: false
  className: ""
  # Default: Prefix, or ImplementationSpecific for a class with nginx in its name, which refuses the well-known path.
  pathType: ""
  annotations: {}
  tlsSecret: ""
httpRoute:
  enabled: false
  parentRefs: []

networkPolicy:
  enabled: false
  # The peers that may reach the gateway, and those that may scrape metrics. Default: all. Backends fetch their
  # assertion keys from the gateway, so list them too.
  clients: []
  scrapers: []
  # TCP ports that any peer may reach on all pods, for a mesh that delivers on its own: 15008 for Istio's ambient mode, and
  # 4143 for Linkerd. What arrives there is then up to the mesh's own policy.
  extraPorts: []

monitoring:
  # The prometheus.io annotations on the pods, unless there is a ServiceMonitor.
  annotations: true
  # These two need the Prometheus Operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap that Grafana's sidecar loads.
  dashboard: false
  # For those three, such as the label that your Prometheus selects by.
  labels: {}

otlp:
  # A collector that takes OTLP over HTTP, such as http://collector.monitoring.svc:4318.
  endpoint: ""
  # {name: NAME, key: KEY} of a Secret that holds headers for it, as NAME=VALUE with commas between.
  headersSecret: {}
  # The share of calls without a trace context that start a trace.
  traceRatio: 0.1

# Turn this on where the platform chooses each pod's user and group, as OpenShift does. The three ids below are then left out.
platformAssignsIds: false
# For all pods.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
