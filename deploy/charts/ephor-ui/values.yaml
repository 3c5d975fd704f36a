# Values have the names and meanings of Policy Reporter's chart, so an existing values file can be kept.
# Those that do nothing here are in files/unsupported.yaml: they are accepted at their defaults, and else refused.

# The label `app.kubernetes.io/name`.
nameOverride: ~
# Objects have Policy Reporter's names, so that an upgrade takes over those of its release.
fullnameOverride: policy-reporter
namespaceOverride: ~
# Annotations for every object.
annotations: {}
global:
  # Labels for every object.
  labels: {}
# More objects for the release, as maps or as text. They are templates.
extraManifests: []

image:
  # Where the image is. Set it: the default is a placeholder.
  registry: registry.example.com
  repository: ephor/ephor-ui
  # The default is the chart's version.
  tag: ~
  pullPolicy: IfNotPresent
imagePullSecrets: []

ui:
  # Serves the pages, and adds the Service `policy-reporter-ui`. It implies `rest.enabled`.
  enabled: false
  # The sub-path that a proxy serves the pages under, such as `/reports`.
  basePath: ""
  # The namespace of the PolicyExceptions that the pages offer, if the engine takes them from one only.
  exceptionNamespace: ""
  # Takes the person from the headers of an authenticating proxy, and shows what RBAC lets them read.
  proxy:
    enabled: false
    userHeader: X-Forwarded-User
    groupsHeader: X-Forwarded-Groups
    # A second port, with the metrics of every namespace, for Prometheus. The proxy must not forward to it.
    metricsPort: 8000
  # More containers by name, such as that proxy. With both, the main port is on loopback only.
  sidecarContainers: {}
  service:
    type: ClusterIP
    port: 8080
    annotations: {}
    labels: {}
    # Ports of the sidecars.
    additionalPorts: []
  ingress:
    enabled: false
    # One of `additionalPorts`, in place of the Service's own port.
    port: ~
    className: ""
    labels: {}
    annotations: {}
    # Each has a `host`, and `paths` with `path` and `pathType`.
    hosts: []
    tls: []
  httproute:
    enabled: false
    labels: {}
    annotations: {}
    parentRefs: []
    hostnames: []
    # A rule without `backendRefs` leads to the Service.
    rules: [{matches: [{path: {type: PathPrefix, value: /}}]}]
  # It selects the same Pods as the one at the top, so their rules add up.
  networkPolicy:
    enabled: false
    ingress: []
    egress: [{ports: [{port: 6443, protocol: TCP}]}]

plugin:
  kyverno:
    # Policy details and exceptions are built in, so this only lets `blockReports` count.
    enabled: false
    # Blocked requests also become results, and so reach the API, the metrics and the targets. No report is written.
    blockReports:
      enabled: false
      # The namespace of the events; empty for all.
      eventNamespace: default
      source: Kyverno Event
      results:
        maxPerReport: 200
        keepOnlyLatest: false

rest:
  # Serves `/v1` and `/v2`.
  enabled: false

# Guards everything but the probes, the pages too.
basicAuth:
  username: ""
  password: ""
  # A Secret with the keys `username` and `password`.
  secretRef: ""

metrics:
  # Serves `/metrics`. `monitoring.enabled` implies it.
  enabled: false
  # `detailed`, `simple` or `custom`.
  mode: detailed
  # The labels of the mode `custom`.
  customLabels: []
  # `include` or `exclude` for `namespaces`, `policies`, `severities`, `status`, `sources` and `kinds`.
  filter: {}
  # Results that would need more series than this are counted in one series for each status, named `(other)`.
  maxSeries: 200000

# Reports to read at all: `namespaces.include`, `namespaces.exclude` and `disableClusterReports`.
reportFilter: {}
# The same for single sources, with `kinds`, `resources` and `uncontrolledOnly`. The default hides what a workload's own report says already.
sourceFilters:
  - selector: {sources: [kyverno, KyvernoValidatingPolicy, KyvernoImageValidatingPolicy]}
    uncontrolledOnly: true

# Where new results are sent. A target is on once it has an address or a Secret.
target:
  webhook:
    <<: &target
      # Shown by `/v1/targets` and `/v2/targets`.
      name: ""
      # A Secret whose keys replace `webhook`, `host`, `channel`, `username`, `password`, `apiKey` and `typelessApi`. Its `token` is the Authorization header.
      secretRef: ""
      # A JSON file with the same keys, from `extraVolumes`.
      mountedSecret: ""
      username: ""
      password: ""
      headers: {}
      # A PEM file of the roots to trust, from `extraVolumes`.
      certificate: ""
      # Refused when true.
      skipTLS: false
      # `info`, `low`, `medium`, `high` or `critical`. A result without a severity is below them all.
      minimumSeverity: ""
      sources: []
      # `include` or `exclude` for `namespaces`, `policies`, `sources`, `severities`, `status` and `reportLabels`, and `namespaces.selector`.
      filter: {}
      # When false, every start sends the results that exist.
      skipExistingOnStartup: true
      # Added to each result's properties.
      customFields: {}
      # More destinations, each with these fields. A channel has its own filters and takes the rest from its target.
      channels: []
    webhook: ""
    keepalive:
      # How often a heartbeat is sent, such as `30s`.
      interval: "0"
      params: {}
  slack:
    <<: *target
    webhook: ""
    channel: ""
  teams:
    <<: *target
    webhook: ""
  discord:
    <<: *target
    webhook: ""
  loki:
    <<: *target
    host: ""
    path: /loki/api/v1/push
  elasticsearch:
    <<: *target
    host: ""
    index: policy-reporter
    # `daily`, `monthly`, `annually` or `none`.
    rotation: daily
    # Posts to `_doc`, as Elasticsearch 8 and OpenSearch 2 need.
    typelessApi: false
    apiKey: ""
  alertManager:
    <<: *target
    host: ""
# Host names, addresses and CIDR ranges that no target may have. The default is loopback and the clouds' metadata services.
httpBlocklist: ~
# If set, the only URL prefixes that targets may have.
httpAllowlist: []

monitoring:
  # Adds a ServiceMonitor and a Grafana dashboard.
  enabled: false
  annotations: {}
  serviceMonitor:
    namespace: ~
    labels: {}
    namespaceSelector: {}
    interval: ~
    scrapeTimeout: ~
    # When false, Prometheus renames a result's `namespace` to `exported_namespace`. The dashboard follows.
    honorLabels: false
    relabelings: []
    metricRelabelings: []
  grafana:
    namespace: ~
    dashboards:
      enabled: true
      # The label by which Grafana's sidecar finds the ConfigMap.
      label: grafana_dashboard
      value: "1"
      # More labels to filter by, such as those of the mode `custom`.
      labelFilter: []
      multicluster:
        enabled: false
        label: cluster
      enable:
        overview: true
    folder:
      annotation: grafana_folder
      name: Policy Reporter
    datasource:
      label: Prometheus
      pluginId: prometheus
    # For the Grafana operator.
    grafanaDashboard:
      enabled: false
      folder: kyverno
      allowCrossNamespaceImport: true
      matchLabels:
        dashboards: grafana

logging:
  # `console` or `json`.
  encoding: console
  # Below 0 for detail, above 0 for warnings only.
  logLevel: 0

# Every replica serves. With more than one, a Lease picks the one that notifies.
replicaCount: 1
leaderElection:
  # How often the Lease is renewed, in seconds. It lasts six times as long.
  retryPeriod: 2
# For more than one replica. `maxUnavailable` wins.
podDisruptionBudget:
  minAvailable: 1
  maxUnavailable: ~
revisionHistoryLimit: 10
updateStrategy: {}

rbac:
  enabled: true
serviceAccount:
  create: true
  name: ""
  annotations: {}
  # When false, mount a token with `extraVolumes`.
  automount: true

port:
  name: http
  number: 8080
service:
  enabled: true
  type: ClusterIP
  port: 8080
  annotations: {}
  labels: {}
# For the Service `policy-reporter`, like those under `ui`. Both Services lead to the same port.
ingress:
  enabled: false
  className: ""
  labels: {}
  annotations: {}
  hosts: []
  tls: []
httproute:
  enabled: false
  labels: {}
  annotations: {}
  parentRefs: []
  hostnames: []
  rules: [{matches: [{path: {type: PathPrefix, value: /}}]}]
networkPolicy:
  enabled: false
  ingress: []
  # The default reaches the API server. Add DNS and your targets.
  egress: [{ports: [{port: 6443, protocol: TCP}]}]

podAnnotations: {}
podLabels: {}
# In place of the name and the instance.
selectorLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
podSecurityContext: {}
securityContext:
  runAsUser: 65534
  runAsNonRoot: true
  privileged: false
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
resources: {}
# Merged into a probe of `/healthz`.
livenessProbe: {}
# Merged into a probe of `/ready`.
readinessProbe: {}
envVars: []
extraVolumes:
  volumes: []
  volumeMounts: []
