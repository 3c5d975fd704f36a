# Values have the names and meanings of Kyverno's chart, so an existing values file can be kept.
# Those that do nothing here are in files/unsupported.yaml: they are accepted at their defaults, and else refused.

# Objects are named after `kyverno`, so that an upgrade takes over those of a Kyverno release.
nameOverride: ~
fullnameOverride: ~
namespaceOverride: ~
# Labels for every object.
customLabels: {}
# Pull Secrets to create, as `name: {registry, username, password}`, and the names of ones that exist.
# They pull the controllers' images, and the controllers sign in to registries with them.
imagePullSecrets: {}
existingImagePullSecrets: []
apiVersionOverride:
  podDisruptionBudget: ~

# Fallbacks for every Pod.
global:
  image:
    # Where the images are. Set it: the default is a placeholder.
    registry: ~
  imagePullSecrets: []
  priorityClassName: ""
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  extraEnvVars: []
  # How long discovery and permission checks are trusted.
  resyncPeriod: 15m
  # Refresh discovery as soon as a CRD changes. It adds the right to list and watch CRDs.
  crdWatcher: false
  # The roots that calls to services trust: PEM text, or a volume that is one file, such as a `hostPath`.
  caCertificates:
    data: ~
    volume: {}
  # For manifests that are applied without Helm: adds the Namespace, and leaves out Helm's labels and hooks.
  templating:
    enabled: false
    # The value of the label `app.kubernetes.io/version`.
    version: ~

crds:
  # The CRDs stay when the release is uninstalled, and with them every policy and report.
  install: true
  # Leaves single CRDs out, such as `wgpolicyk8s: {policyreports: false}`.
  groups: {}
  annotations: {}
  customLabels: {}

# A ServiceAccount token that cluster-scoped policies send to the services that they call. An empty audience sends none.
apiCallToken:
  audience: kyverno-svc.kyverno.io
  expirationSeconds: 3600

openreports:
  # Writes the reports of openreports.io in place of those of wgpolicyk8s.io.
  enabled: false
  # Installs its two CRDs. Leave this off if something else in the cluster does.
  installCrds: false

# More metadata for the CRDs of `policies.kyverno.io`, which Kyverno has in a chart of this name.
kyverno-api:
  labels: {}
  annotations: {}

rbac:
  roles:
    # Lets the built-in `admin` and `view` roles reach policies and reports.
    aggregate:
      admin: true
      view: true

# The `kyverno` ConfigMap, which the controllers reload when it changes.
config:
  create: true
  name: ~
  # Keeps the ConfigMap when the release is uninstalled.
  preserve: true
  annotations: {}
  # Keeps the release's namespace away from the webhooks, so that no policy can stop Ephor from restarting.
  excludeKyvernoNamespace: true
  # Requests from these are not policed. `*` and `?` match, and a leading `!` forces inclusion.
  excludeGroups: [system:nodes]
  excludeUsernames: []
  excludeRoles: []
  excludeClusterRoles: []
  # Objects that are not policed, as `[kind,namespace,name]`. The chart's own objects are always added.
  resourceFilters:
    - "[Event,*,*]"
    - "[*/*,kube-system,*]"
    - "[*/*,kube-public,*]"
    - "[*/*,kube-node-lease,*]"
    - "[Node,*,*]"
    - "[Node/?*,*,*]"
    - "[APIService,*,*]"
    - "[APIService/?*,*,*]"
    - "[TokenReview,*,*]"
    - "[SubjectAccessReview,*,*]"
    - "[SelfSubjectAccessReview,*,*]"
    - "[Binding,*,*]"
    - "[Pod/binding,*,*]"
    - "[ReplicaSet,*,*]"
    - "[ReplicaSet/?*,*,*]"
    - "[EphemeralReport,*,*]"
    - "[ClusterEphemeralReport,*,*]"
  # Filters to add, and whole namespaces to filter.
  resourceFiltersInclude: []
  resourceFiltersIncludeNamespaces: []
  # Filters to drop, and namespaces whose filters to drop.
  resourceFiltersExclude: []
  resourceFiltersExcludeNamespaces: []
  # The `namespaceSelector` and `objectSelector` of the resource webhooks.
  webhooks:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
  # Conditions for the resource webhooks, as `{name, expression}`.
  matchConditions: []
  webhookAnnotations:
    # Stops AKS from rewriting the webhook configurations.
    admissions.enforcer/disabled: "true"
  webhookLabels: {}
  generateSuccessEvents: false
  successEventActions: ""
  defaultRegistry: docker.io
  enableDefaultRegistryMutation: true
  updateRequestThreshold: 1000
  maxContextSize: ~

# The `kyverno-metrics` ConfigMap.
metricsConfig:
  create: true
  name: ~
  annotations: {}
  namespaces:
    include: []
    exclude: []
  # How often every series is reset.
  metricsRefreshInterval: ~
  bucketBoundaries: [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 15, 20, 25, 30]
  # By metric: `enabled`, `disabledLabelDimensions` and `bucketBoundaries`.
  metricsExposure:
    kyverno_admission_review_duration_seconds:
      disabledLabelDimensions: [resource_namespace]
    kyverno_policy_rule_info_total:
      disabledLabelDimensions: [policy_namespace]
    kyverno_policy_execution_duration_seconds: &execution
      disabledLabelDimensions: [resource_namespace, resource_request_operation]
    kyverno_validating_policy_execution_duration_seconds: *execution
    kyverno_mutating_policy_execution_duration_seconds: *execution
    kyverno_generating_policy_execution_duration_seconds: *execution

# A ConfigMap with the dashboard, for Grafana's sidecar.
grafana:
  enabled: false
  # The ConfigMap's name is this and `-grafana`.
  configMapName: '{{ include "ephor.fullname" . }}-grafana'
  namespace: ~
  annotations: {}
  labels: {grafana_dashboard: "1"}
  # A GrafanaDashboard too, for the Grafana operator.
  grafanaDashboard:
    create: false
    folder: kyverno
    allowCrossNamespaceImport: true
    matchLabels: {dashboards: grafana}

# A PrometheusRule with the alerts of files/alerts.yaml.
prometheusRule:
  enabled: false
  namespace: ~
  additionalLabels: {}
  additionalAnnotations: {}
  # More rules, or more groups of rules.
  spec: []

# A controller's `featuresOverride` changes these for it alone.
features:
  policyExceptions:
    enabled: false
    # The one namespace whose exceptions count. `*` or empty means all.
    namespace: ""
  # Whether results from admission are reported.
  admissionReports:
    enabled: true
    # No more are made while this many wait to be merged.
    backPressureThreshold: 1000
  aggregateReports:
    enabled: true
  policyReports:
    enabled: true
  # The rule types that are reported. `allowedResults`, such as `{fail: true}`, keeps only some results.
  reporting:
    validate: true
    mutate: true
    mutateExisting: true
    imageVerify: true
    generate: true
    allowedResults: {}
  backgroundScan:
    enabled: true
    backgroundScanWorkers: 2
    backgroundScanInterval: 1h
    # Whether scans ignore `config.resourceFilters`.
    skipResourceFilters: true
  # Whether the resource webhooks follow the policies.
  autoUpdateWebhooks:
    enabled: true
  # Loads a context entry when it is first used, and not before its rule runs.
  deferredLoading:
    enabled: true
  # Makes a ValidatingAdmissionPolicy from each policy that asks for one.
  generateValidatingAdmissionPolicy:
    enabled: true
  # Warns if the cluster serves no MutatingAdmissionPolicies. A policy that asks for one gets it either way.
  generateMutatingAdmissionPolicy:
    enabled: false
  # Scans with the ValidatingAdmissionPolicies labelled `reports.kyverno.io/enabled: "true"`.
  validatingAdmissionPolicyReports:
    enabled: true
  # The same for MutatingAdmissionPolicies.
  mutatingAdmissionPolicyReports:
    enabled: false
  # Keeps Nodes and CertificateSigningRequests away from webhooks that fail closed.
  excludeBootstrapResources:
    enabled: false
  forceFailurePolicyIgnore:
    enabled: false
  # Logs each review.
  dumpPayload:
    enabled: false
  # Logs each patch that a mutation makes.
  dumpPatches:
    enabled: false
  # Lets only the controllers change objects labelled `app.kubernetes.io/managed-by: kyverno`.
  protectManagedResources:
    enabled: false
  # Limits on a policy's API and HTTP calls.
  globalContext:
    maxApiCallResponseLength: 2000000
    apiCallTimeout: 30s
    # 0 is unlimited.
    maxGlobalContextEntries: 0
  # Keeps the ConfigMaps that are labelled `cache.kyverno.io/enabled` in memory, for context entries.
  configMapCaching:
    enabled: true
  # How policies without credentials of their own reach registries.
  registryClient:
    # Allows plain HTTP, and certificates that cannot be verified.
    allowInsecure: false
    credentialHelpers: [default, google, amazon, azure, github]
  # A private Sigstore's TUF repository, in place of the public one.
  tuf:
    enabled: false
    mirror: ~
    # Its first root.json: a URL or a path, or the file itself in base64.
    root: ~
    rootRaw: ~
  ttlController:
    # How often the cleanup controller looks for types on which it may honour TTL labels.
    reconciliationInterval: 1m
  omitEvents:
    eventTypes: [PolicyApplied, PolicySkipped]
  logging:
    # `text` or `json`.
    format: text
    verbosity: 2

admissionController:
  # Every controller has the values under this anchor. Set them directly under the controller's key.
  <<: &controller
    # Unset means 1. More than 1 also creates a PodDisruptionBudget.
    replicas: ~
    revisionHistoryLimit: 10
    updateStrategy:
      type: RollingUpdate
      rollingUpdate: {maxSurge: 1, maxUnavailable: 40%}
    labels: {}
    annotations: {}
    podLabels: {}
    podAnnotations: {}
    featuresOverride: {}
    resyncPeriod: ~
    rbac: &rbac
      create: true
      # Lets the controller read what this ClusterRole can.
      createViewRoleBinding: true
      viewRoleName: view
      serviceAccount:
        name: ~
        annotations: {}
        # False mounts a token with the lifetime and the audience below instead.
        automountServiceAccountToken: true
        projectedServiceAccountToken: {expirationSeconds: 3600, audience: ""}
      # More RBAC rules, for kinds that policies match or look up.
      coreClusterRole:
        extraResources: []
      clusterRole:
        extraResources: []
    imagePullSecrets: []
    priorityClassName: ""
    nodeSelector: {}
    tolerations: []
    topologySpreadConstraints: []
    nodeAffinity: {}
    podAffinity: {}
    # Replicas prefer separate nodes, unless `podAntiAffinity` has preferences of its own.
    antiAffinity:
      enabled: true
    podAntiAffinity: {}
    podDisruptionBudget:
      enabled: false
      # Set one of the two, and the other to null.
      minAvailable: 1
      maxUnavailable: ~
      unhealthyPodEvictionPolicy: ~
    podSecurityContext: {}
    hostNetwork: false
    dnsPolicy: ClusterFirst
    dnsConfig: {}
    extraVolumes: []
    extraVolumeMounts: []
    metering:
      disabled: false
      port: 8000
      # `grpc` also pushes the metrics to `collector`, as OTLP.
      config: prometheus
      # A host, reached at `metering.port`, or `host:port`.
      collector: ""
      # A Secret whose `ca.pem` vouches for the collector. Without one there is no TLS.
      creds: ""
      # Serves metrics over TLS, with a certificate that the controller makes and renews.
      secure: false
      tlsKeyAlgorithm: RSA
    # Pushes traces to a collector, as OTLP.
    tracing:
      enabled: false
      address: ~
      # Unset means 4317.
      port: ~
      # A Secret whose `ca.pem` vouches for the collector. Without one there is no TLS.
      creds: ""
    metricsService:
      create: true
      port: 8000
      type: ClusterIP
      nodePort: ~
      annotations: {}
      trafficDistribution: ~
    serviceMonitor:
      enabled: false
      namespace: ~
      additionalLabels: {}
      additionalAnnotations: {}
      interval: 30s
      scrapeTimeout: 25s
      # Scrapes over HTTPS, for `metering.secure` or a mesh.
      secure: false
      tlsConfig: {}
      relabelings: []
      metricRelabelings: []
    # Replaces `global.caCertificates`.
    caCertificates:
      data: ~
      volume: {}
    # Gives the controller a priority level of its own in the API server.
    apiPriorityAndFairness: false
    priorityLevelConfigurationSpec:
      type: Limited
      limited:
        nominalConcurrencyShares: 10
        limitResponse: {type: Queue, queuing: {queueLengthLimit: 50}}
    networkPolicy:
      enabled: false
      # Who may reach the controller's ports. Empty means anyone.
      ingressFrom: []
  container:
    image:
      <<: &image
        registry: ~
        defaultRegistry: registry.example.com
        # Unset means the chart's appVersion.
        tag: ~
        pullPolicy: IfNotPresent
      repository: ephor/ephor-admission
    resources:
      requests: {cpu: 50m, memory: 32Mi}
      limits: {memory: 384Mi}
    securityContext: &restricted
      runAsNonRoot: true
      runAsUser: 65534
      runAsGroup: 65534
      privileged: false
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
      seccompProfile: {type: RuntimeDefault}
    lifecycle: {}
    # More flags, as `name: value`.
    extraArgs: {}
    extraEnvVars: []
  # The same as `container.extraArgs`, which wins.
  extraArgs: {}
  extraInitContainers: []
  extraContainers: []
  crdWatcher: false
  # `RSA`, `ECDSA` or `Ed25519`.
  tlsKeyAlgorithm: RSA
  # By default the controller makes and renews its certificates. With this, Helm makes new ones at each upgrade.
  createSelfSignedCert: false
  # With this, cert-manager does.
  certManager: &certManager
    enabled: false
    # False has `issuerRef` sign the CA.
    createSelfSignedIssuer: true
    issuerRef: {name: "", kind: ClusterIssuer, group: cert-manager.io}
    algorithm: RSA
    size: 2048
    ca: {duration: 87600h, renewBefore: 720h}
    tls: {duration: 8760h, renewBefore: 720h}
  # A HorizontalPodAutoscaler, in place of `replicas`.
  autoscaling:
    enabled: false
    minReplicas: 1
    maxReplicas: 10
    targetCPUUtilizationPercentage: 80
    targetMemoryUtilizationPercentage: ~
    behavior: {}
  webhookServer:
    port: 9443
  service: &webhookService
    port: 443
    type: ClusterIP
    nodePort: ~
    annotations: {}
    trafficDistribution: ~
  startupProbe: &webhookStartup
    httpGet: {path: /health/liveness, port: https, scheme: HTTPS}
    periodSeconds: 1
    failureThreshold: 120
  livenessProbe: &webhookLiveness
    httpGet: {path: /health/liveness, port: https, scheme: HTTPS}
    periodSeconds: 30
    timeoutSeconds: 5
    failureThreshold: 2
  readinessProbe: &webhookReadiness
    # Without a `port` and a `scheme` it asks the metrics port, if that is plain HTTP, and else the webhooks' port.
    httpGet: {path: /health/readiness}
    periodSeconds: 5
    timeoutSeconds: 5
    failureThreshold: 6

reportsController:
  <<: *controller
  enabled: true
  image:
    <<: *image
    repository: ephor/ephor-reports
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 128Mi}
  securityContext: *restricted
  lifecycle: {}
  extraArgs: {}
  extraEnvVars: []
  livenessProbe: &metricsLiveness
    httpGet: {path: /health/liveness, port: metrics-port, scheme: HTTP}
    initialDelaySeconds: 15
    periodSeconds: 30
    timeoutSeconds: 5
    failureThreshold: 4
  readinessProbe: &metricsReadiness
    httpGet: {path: /health/readiness, port: metrics-port, scheme: HTTP}
    periodSeconds: 5
    timeoutSeconds: 5

backgroundController:
  <<: *controller
  enabled: true
  rbac:
    <<: *rbac
    # What generate and mutate-existing rules may write. Add to it under `clusterRole.extraResources`.
    coreClusterRole:
      extraResources:
        - apiGroups: [networking.k8s.io]
          resources: [ingresses, ingressclasses, networkpolicies]
          verbs: [create, update, patch, delete]
        - apiGroups: [rbac.authorization.k8s.io]
          resources: [rolebindings, roles]
          verbs: [create, update, patch, delete]
        - apiGroups: [""]
          resources: [configmaps, resourcequotas, limitranges]
          verbs: [create, update, patch, delete]
        - apiGroups: [resource.k8s.io]
          resources: [resourceclaims, resourceclaimtemplates]
          verbs: [create, delete, update, patch, deletecollection]
  image:
    <<: *image
    repository: ephor/ephor-background
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 128Mi}
  securityContext: *restricted
  lifecycle: {}
  # Such as `maxDeletionsPerRun: 5000`.
  extraArgs: {}
  extraEnvVars: []
  livenessProbe: *metricsLiveness
  readinessProbe: *metricsReadiness

# It may delete nothing until `rbac.clusterRole.extraResources`, or an aggregated ClusterRole, lets it list and delete.
cleanupController:
  <<: *controller
  enabled: true
  image:
    <<: *image
    repository: ephor/ephor-cleanup
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 128Mi}
  securityContext: *restricted
  lifecycle: {}
  # Such as `maxDeletionsPerRun: 5000`.
  extraArgs: {}
  extraEnvVars: []
  tlsKeyAlgorithm: RSA
  createSelfSignedCert: false
  certManager: *certManager
  server:
    port: 9443
  service: *webhookService
  startupProbe: *webhookStartup
  livenessProbe: *webhookLiveness
  readinessProbe: *webhookReadiness

# A Job that stops the admission and cleanup controllers and removes their webhooks before an uninstall.
# It runs the admission controller's image.
webhooksCleanup:
  enabled: true
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 128Mi}
  securityContext: *restricted
  serviceAccount:
    automountServiceAccountToken: true
    projectedServiceAccountToken: {expirationSeconds: 3600, audience: ""}
  podSecurityContext: {}
  podLabels: {}
  podAnnotations: {}
  imagePullSecrets: []
  nodeSelector: {}
  tolerations: []
  nodeAffinity: {}
  podAffinity: {}
  podAntiAffinity: {}
