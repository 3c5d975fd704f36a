# Cases for `promtool test rules`. A check without samples means that the alert does not fire.
rule_files: [rules.yaml]
tests:
  - name: two, one and then none of three replicas
    interval: 1m
    input_series:
      - series: 'kube_deployment_spec_replicas{namespace="kyverno", deployment="kyverno-admission-controller"}'
        values: 3x40
      - series: 'kube_deployment_status_replicas_available{namespace="kyverno", deployment="kyverno-admission-controller"}'
        values: 2x10 1x10 0x10
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname="KyvernoAdmissionDegraded"})
        eval_time: 10m
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname="KyvernoAdmissionDegraded"})
        eval_time: 20m
        exp_samples: [{labels: '{alertname="KyvernoAdmissionDegraded"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname="KyvernoAdmissionDown"})
        eval_time: 20m
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname="KyvernoAdmissionDown"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="KyvernoAdmissionDown"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname="KyvernoAdmissionDegraded"})
        eval_time: 30m

  - name: one of two is no majority
    interval: 1m
    input_series:
      - series: 'kube_deployment_spec_replicas{namespace="kyverno", deployment="kyverno-admission-controller"}'
        values: 2x10
      - series: 'kube_deployment_status_replicas_available{namespace="kyverno", deployment="kyverno-admission-controller"}'
        values: 1x10
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname="KyvernoAdmissionDegraded"})
        eval_time: 10m
        exp_samples: [{labels: '{alertname="KyvernoAdmissionDegraded"}', value: 1}]

  - name: a certificate with six days left is renewed
    interval: 1m
    input_series:
      - series: 'ephor_certificate_expiry_timestamp_seconds{namespace="kyverno", job="svc"}'
        values: 518400x20 9000000x10
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname="KyvernoCertificateExpiring"})
        eval_time: 20m
        exp_samples: [{labels: '{alertname="KyvernoCertificateExpiring"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname="KyvernoCertificateExpiring"})
        eval_time: 25m

  - name: a policy stops being ready
    interval: 1m
    input_series:
      - series: 'ephor_policy_ready{namespace="kyverno", policy_kind="ValidatingPolicy", policy_name="a"}'
        values: 1x15 0x15
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname="KyvernoPolicyNotReady"})
        eval_time: 15m
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname="KyvernoPolicyNotReady"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="KyvernoPolicyNotReady"}', value: 1}]

  - name: reports fall behind
    interval: 1m
    input_series:
      - series: 'ephor_leader{namespace="kyverno", lease="kyverno-reports-controller"}'
        values: 1x60
      - series: 'ephor_reports_backlog_oldest_seconds{namespace="kyverno"}'
        values: 5x20 700x20
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname="KyvernoReportsStale"})
        eval_time: 20m
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname="KyvernoReportsStale"})
        eval_time: 40m
        exp_samples: [{labels: '{alertname="KyvernoReportsStale"}', value: 1}]

  - name: reports have no leader
    interval: 1m
    input_series:
      - series: 'ephor_leader{namespace="kyverno", lease="kyverno-reports-controller"}'
        values: 0x20
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname="KyvernoReportsStale"})
        eval_time: 20m
        exp_samples: [{labels: '{alertname="KyvernoReportsStale"}', value: 1}]

  - name: scans may not list a kind
    interval: 1m
    input_series:
      - series: 'ephor_leader{namespace="kyverno", lease="kyverno-reports-controller"}'
        values: 1x20
      - series: 'ephor_reports_forbidden_resources{namespace="kyverno", resource="secrets"}'
        values: 1x20
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname="KyvernoReportsStale"})
        eval_time: 20m
        exp_samples: [{labels: '{alertname="KyvernoReportsStale"}', value: 1}]

  - name: deletions are held
    interval: 1m
    input_series:
      - series: 'ephor_deletions_held{namespace="kyverno"}'
        values: 0x10 2000x10
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname="KyvernoDeletionsHeld"})
        eval_time: 10m
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname="KyvernoDeletionsHeld"})
        eval_time: 20m
        exp_samples: [{labels: '{alertname="KyvernoDeletionsHeld"}', value: 1}]
