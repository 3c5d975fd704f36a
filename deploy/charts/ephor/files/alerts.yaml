# The PrometheusRule's own alerts. The chart fills in the words in capitals. The first two need kube-state-metrics.
groups:
  - name: ephor
    rules:
      - alert: KyvernoAdmissionDown
        expr: kube_deployment_status_replicas_available{namespace="NAMESPACE", deployment="DEPLOYMENT"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No admission replica is ready, so requests that match a policy which fails closed are refused.
      - alert: KyvernoAdmissionDegraded
        expr: >-
          kube_deployment_status_replicas_available{namespace="NAMESPACE", deployment="DEPLOYMENT"} > 0
          <= kube_deployment_spec_replicas{namespace="NAMESPACE", deployment="DEPLOYMENT"} / 2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Fewer than a majority of the admission replicas are ready.
      - alert: KyvernoCertificateExpiring
        expr: min by (job) (ephor_certificate_expiry_timestamp_seconds{namespace="NAMESPACE"}) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The webhook certificate of {{ $labels.job }} expires within a week, and nothing has renewed it.
      - alert: KyvernoPolicyNotReady
        expr: min by (policy_kind, policy_namespace, policy_name) (ephor_policy_ready{namespace="NAMESPACE"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.policy_kind }} {{ $labels.policy_name }} is not ready. Its status says why.
      - alert: KyvernoReportsStale
        expr: >-
          max by (resource) (ephor_reports_forbidden_resources{namespace="NAMESPACE"}) > 0
          or max(ephor_reports_backlog_oldest_seconds{namespace="NAMESPACE"}) > 600
          or absent(ephor_leader{namespace="NAMESPACE", lease="kyverno-reports-controller"} == 1)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            Reports are not kept current: {{ with $labels.resource }}the reports controller may not list {{ . }}{{ else
            }}the reports controller is behind, or has no leader{{ end }}.
      - alert: KyvernoDeletionsHeld
        expr: ephor_deletions_held{namespace="NAMESPACE"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A policy would delete more objects than the limit allows, and waits for approval.
