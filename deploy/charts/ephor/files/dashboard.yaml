# The Grafana dashboard's panels, each with its queries by legend. The chart fills in NAMESPACE.
- title: Reviews
  unit: reqps
  queries:
    "allowed: {{request_allowed}}": sum by (request_allowed) (rate(kyverno_admission_requests_total{namespace="NAMESPACE"}[$__rate_interval]))
- title: Time to a verdict
  unit: s
  queries:
    mean: >-
      sum(rate(kyverno_admission_review_duration_seconds_sum{namespace="NAMESPACE"}[$__rate_interval]))
      / sum(rate(kyverno_admission_review_duration_seconds_count{namespace="NAMESPACE"}[$__rate_interval]))
    99th percentile: >-
      histogram_quantile(0.99,
      sum by (le) (rate(kyverno_admission_review_duration_seconds_bucket{namespace="NAMESPACE"}[$__rate_interval])))
- title: Calls left to failurePolicy
  unit: reqps
  queries:
    calls: sum(rate(ephor_admission_undecided_total{namespace="NAMESPACE"}[$__rate_interval])) or vector(0)
- title: Busiest kinds
  unit: reqps
  queries:
    "{{resource_kind}}": topk(10, sum by (resource_kind) (rate(kyverno_admission_requests_total{namespace="NAMESPACE"}[$__rate_interval])))
- title: Results
  unit: ops
  queries:
    "ValidatingPolicy {{result}}": sum by (result) (rate(kyverno_validating_policy_results_total{namespace="NAMESPACE"}[$__rate_interval]))
    "classic {{rule_result}}": sum by (rule_result) (rate(kyverno_policy_results_total{namespace="NAMESPACE"}[$__rate_interval]))
- title: Policies with the most failures and errors
  unit: ops
  queries:
    "{{policy_name}}": >-
      topk(10,
      sum by (policy_name) (rate(kyverno_validating_policy_results_total{namespace="NAMESPACE", result=~"fail|error"}[$__rate_interval]))
      or sum by (policy_name) (rate(kyverno_policy_results_total{namespace="NAMESPACE", rule_result=~"fail|error"}[$__rate_interval])))
- title: Policies that take the most time
  unit: percentunit
  queries:
    "{{policy_name}}": >-
      topk(10,
      sum by (policy_name) (rate(kyverno_validating_policy_execution_duration_seconds_sum{namespace="NAMESPACE"}[$__rate_interval]))
      or sum by (policy_name) (rate(kyverno_policy_execution_duration_seconds_sum{namespace="NAMESPACE"}[$__rate_interval])))
- title: Requests to the API server
  unit: reqps
  queries:
    "{{job}} {{operation}}": sum by (job, operation) (rate(kyverno_client_queries_total{namespace="NAMESPACE"}[$__rate_interval]))
- title: Dropped events
  unit: ops
  queries:
    "{{job}}": sum by (job) (rate(kyverno_events_dropped_total{namespace="NAMESPACE"}[$__rate_interval]))
- title: Age of the oldest work that reports do not show
  unit: s
  queries:
    "{{queue}}": max by (queue) (ephor_reports_backlog_oldest_seconds{namespace="NAMESPACE"})
- title: Background work
  unit: ops
  queries:
    "{{cause}} {{result}}": sum by (cause, result) (rate(ephor_background_jobs_total{namespace="NAMESPACE"}[$__rate_interval]))
- title: Runs of policies that delete
  unit: ops
  queries:
    "{{outcome}}": sum by (outcome) (rate(ephor_cleanup_runs_total{namespace="NAMESPACE"}[$__rate_interval]))
- title: Leaders
  unit: short
  queries:
    "{{lease}}": sum by (lease) (ephor_leader{namespace="NAMESPACE"})
- title: Time until a certificate expires
  unit: s
  queries:
    "{{job}}": min by (job) (ephor_certificate_expiry_timestamp_seconds{namespace="NAMESPACE"}) - time()
- title: Waiting for an operator
  unit: short
  queries:
    held deletions: sum(ephor_deletions_held{namespace="NAMESPACE"}) or vector(0)
    kinds that scans may not read: sum(ephor_reports_forbidden_resources{namespace="NAMESPACE"}) or vector(0)
