# Values of Policy Reporter's chart that do nothing here. Each is accepted when it is empty, false or as given below,
# which is Policy Reporter's default. Anything else is refused with the advice. `*` stands for `ui` and `plugin.kyverno`.

- advice: there is no target of this type; use webhook, slack, teams, discord, loki, elasticsearch or alertManager
  values:
    target.telegram: &target {skipExistingOnStartup: true}
    target.googleChat: *target
    target.jira: *target
    target.splunk: *target
    target.s3: *target
    target.kinesis: *target
    target.gcs: *target
    target.securityHub: {skipExistingOnStartup: true, synchronize: true, delayInSeconds: 2}

- advice: targets come from the values under target, and their credentials from secretRef
  values:
    target.crd: ~
    existingTargetConfig: ~

- advice: no mail is sent; fetch /v1/html-report/violations from a CronJob of your own
  values:
    emailReports:
      titlePrefix: Report
      smtp: {port: 465}
      summary: &mail {schedule: 0 8 * * *, activeDeadlineSeconds: 300, backoffLimit: 3, restartPolicy: Never}
      violations: *mail

- advice: results are kept in memory, and follow the reports by watch; remove the value
  values:
    database: {maxOpenConnections: 25, maxIdleConnections: 25, timeout: 10}
    redis: {prefix: policy-reporter}
    sqliteVolume: ~
    tmpVolume: ~
    periodicSync: {interval: 30}
    worker: 5

- advice: a result's identity is its property resultID, or else its resource, policy, rule, status, category and message
  values:
    sourceConfig: ~

- advice: there is no login of its own; put an authenticating proxy in front, and set ui.proxy.enabled
  values:
    ui.openIDConnect: ~
    ui.oauth: ~
    ui.boards: ~

- advice: the pages show every source and status of one cluster, with exceptions on offer; keep a filtered page as a link
  values:
    ui.sources: ~
    ui.customBoards: ~
    ui.crds: ~
    ui.clusters: ~
    ui.name: Default

- advice: the pages have one look, light or dark as the browser asks
  values:
    ui.banner: ~
    ui.logo: ~
    ui.displayMode: ~

- advice: one Pod serves everything; set the value of this name at the top level
  values:
    ui.image: {registry: ghcr.io, repository: kyverno/policy-reporter-ui, pullPolicy: IfNotPresent}
    plugin.kyverno.image: {registry: ghcr.io, repository: kyverno/policy-reporter/kyverno-plugin, pullPolicy: IfNotPresent}
    "*.imagePullSecrets": ~
    "*.replicaCount": 1
    "*.revisionHistoryLimit": 10
    "*.updateStrategy": ~
    "*.podDisruptionBudget": {minAvailable: 1}
    "*.priorityClassName": ~
    "*.rbac": {enabled: true}
    "*.serviceAccount": {create: true, automount: true}
    "*.podAnnotations": ~
    "*.podLabels": ~
    "*.selectorLabels": ~
    "*.nodeSelector": ~
    "*.tolerations": ~
    "*.affinity": ~
    "*.topologySpreadConstraints": ~
    "*.podSecurityContext": {runAsUser: 1234, runAsGroup: 1234}
    "*.securityContext":
      runAsUser: 1234
      runAsNonRoot: true
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
      seccompProfile: {type: RuntimeDefault}
    "*.resources": ~
    "*.livenessProbe": &probe {httpGet: {path: /healthz, port: http}}
    "*.readinessProbe": *probe
    "*.envVars": ~
    "*.extraVolumes": ~
    "*.logging": {encoding: console}

- advice: the pages and the plugin have no server of their own; remove the value
  values:
    "*.server": {port: 8080, cors: true, overwriteHost: true, sessions: {storage: filesystem, tempDir: /tmp}}
    plugin.kyverno.service: {type: ClusterIP, port: 8080}
    plugin.kyverno.ingress: ~
    plugin.kyverno.httproute: {rules: [{matches: [{path: {type: PathPrefix, value: /}}]}]}
    plugin.kyverno.networkPolicy: {egress: [{ports: [{port: 6443, protocol: TCP}]}]}
    plugin.kyverno.leaderElection:
      {lockName: kyverno-plugin, releaseOnCancel: true, leaseDuration: 15, renewDeadline: 10, retryPeriod: 2}

- advice: blocked requests are kept in memory, and no report is written for them
  values:
    plugin.kyverno.blockReports.policyReport: ~

- advice: Trivy's reports are shown like any other, without details from outside; remove all of plugin.trivy
  values:
    plugin.trivy: ~

- advice: the Lease follows leaderElection.retryPeriod, and is released on exit
  values:
    leaderElection.releaseOnCancel: true
    leaderElection.leaseDuration: 15
    leaderElection.renewDeadline: 10

- advice: there is one dashboard, with a fixed layout; remove the value
  values:
    monitoring.grafana.dashboards.enable.policyReportDetails: true
    monitoring.grafana.dashboards.enable.clusterPolicyReportDetails: true
    monitoring.grafana.datasource.pluginName: Prometheus
    monitoring.policyReportOverview: ~
    monitoring.policyReportDetails: ~
    monitoring.clusterPolicyReportDetails: ~

- advice: it sets up Policy Reporter's own program; remove the value
  values:
    extraConfig: ~
    "*.extraConfig": ~
    profiling: ~
    logging.server: ~

- advice: the PodDisruptionBudget is always policy/v1
  values:
    apiVersionOverride: {podDisruptionBudget: policy/v1}
