# Values of Kyverno's chart that do nothing here. Each is accepted when it is empty, false or as given below, which is
# Kyverno's default. Anything else is refused with the advice. `*` stands for every controller.

- advice: Ephor keeps reports in the API server's own storage; remove reports-server first
  values:
    reportsServer: {enabled: false, waitForReady: true, readinessTimeout: 300s}
    crds.reportsServer: {enabled: false}

- advice: it profiles the Go runtime; use the metrics instead
  values:
    "*.profiling": {enabled: false, port: 6060, serviceType: ClusterIP, nodePort: ~}

- advice: all metrics are on metering.port
  values:
    features.controllerRuntimeMetrics: {bindAddress: ":8080"}

- advice: this controller listens on metering.port only
  values:
    backgroundController.server: {port: 9443}
    reportsController.server: {port: 9443}

- advice: the controller waits for missing CRDs, and never exits over them
  values:
    reportsController.sanityChecks: true

- advice: upgrade to Kyverno 1.19 first, and switch from there
  values:
    upgrade: {fromV2: false}

- advice: the admission controller has no init container; remove the value
  values:
    admissionController.initContainer:
      image: {repository: kyverno/kyvernopre}
      resources: &small
        limits: {cpu: 100m, memory: 256Mi}
        requests: {cpu: 10m, memory: 64Mi}
      securityContext: &restricted
        runAsUser: 65534
        runAsGroup: 65534
        runAsNonRoot: true
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}

- advice: the chart has no migration Job, since the storage versions are Kyverno 1.19's; remove the value
  values:
    crds.migration:
      enabled: true
      image: {repository: kyverno/kyverno-cli, pullPolicy: IfNotPresent}
      podResources: *small
      securityContext: *restricted
      serviceAccount: &token
        automountServiceAccountToken: true
        projectedServiceAccountToken: {expirationSeconds: 3600}
      resources:
        - cleanuppolicies.kyverno.io
        - clustercleanuppolicies.kyverno.io
        - clusterpolicies.kyverno.io
        - globalcontextentries.kyverno.io
        - policies.kyverno.io
        - policyexceptions.kyverno.io
        - updaterequests.kyverno.io
        - deletingpolicies.policies.kyverno.io
        - generatingpolicies.policies.kyverno.io
        - imagevalidatingpolicies.policies.kyverno.io
        - mutatingpolicies.policies.kyverno.io
        - namespaceddeletingpolicies.policies.kyverno.io
        - namespacedgeneratingpolicies.policies.kyverno.io
        - namespacedimagevalidatingpolicies.policies.kyverno.io
        - namespacedmutatingpolicies.policies.kyverno.io
        - namespacedvalidatingpolicies.policies.kyverno.io
        - policyexceptions.policies.kyverno.io
        - validatingpolicies.policies.kyverno.io

- advice: the chart has no test Pods; `helm install --wait` waits for the same readiness
  values:
    test:
      <<: *token
      sleep: 20
      image: &checker {registry: ghcr.io, repository: kyverno/readiness-checker}
      resources: *small
      securityContext: *restricted

- advice: the Job runs the admission controller's image; set admissionController.container.image
  values:
    webhooksCleanup.image: *checker

- advice: use `helm template --debug`
  values:
    global.templating.debug: false

- advice: trusted roots are kept in memory; mount a root.json with extraVolumes
  values:
    "*.tufRootMountPath": /.sigstore
    "*.sigstoreVolume": {emptyDir: {}}
