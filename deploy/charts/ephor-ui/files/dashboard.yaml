# The Grafana dashboard's panels, 24 columns wide. The chart fills in NAMESPACE with that label's name, and FILTER and
# SCOPE with the dashboard's variables, with and without the namespace. Each replica has every series, hence `max`.
- title: Failures in namespaces
  type: stat
  gridPos: {x: 0, "y": 0, w: 6, h: 8}
  query: sum(max without (instance, pod) (policy_report_result{FILTER, status=~"fail|error"})) or 0 * max(ephor_ui_results)
- title: Failures of cluster resources
  type: stat
  gridPos: {x: 6, "y": 0, w: 6, h: 8}
  query: sum(max without (instance, pod) (cluster_policy_report_result{SCOPE, status=~"fail|error"})) or 0 * max(ephor_ui_results)
- title: Results by status
  type: timeseries
  gridPos: {x: 12, "y": 0, w: 12, h: 8}
  legend: "{{status}}"
  query: sum by (status) (max without (instance, pod) (policy_report_result{FILTER}))
- title: Failures by namespace
  type: timeseries
  gridPos: {x: 0, "y": 8, w: 12, h: 8}
  legend: "{{NAMESPACE}}"
  query: sum by (NAMESPACE) (max without (instance, pod) (policy_report_result{FILTER, status=~"fail|error"}))
- title: Failures by policy
  type: timeseries
  gridPos: {x: 12, "y": 8, w: 12, h: 8}
  legend: "{{policy}}"
  query: sum by (policy) (max without (instance, pod) (policy_report_result{FILTER, status=~"fail|error"}))
- title: What fails in namespaces
  type: table
  gridPos: {x: 0, "y": 16, w: 24, h: 10}
  query: >-
    sum by (NAMESPACE, kind, name, policy, rule, severity, status)
    (max without (instance, pod) (policy_report_result{FILTER, status=~"fail|error|warn"}))
- title: What fails in the cluster
  type: table
  gridPos: {x: 0, "y": 26, w: 24, h: 8}
  query: >-
    sum by (kind, name, policy, rule, severity, status)
    (max without (instance, pod) (cluster_policy_report_result{SCOPE, status=~"fail|error|warn"}))
