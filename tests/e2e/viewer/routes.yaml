# Each route's answer for reports.yaml. {id} is the Deployment's, and ID stands for any number.
/v2/namespaces: [viewed]
/v1/namespaces: [viewed]
/v2/sources: [Trivy Vulnerability, kube-bench]
/v2/sources/categories:
  - &trivy-categories
    name: Trivy Vulnerability
    categories:
      - name: Images
        status: {pass: 0, fail: 1, warn: 0, error: 0, skip: 0}
        severities: {unknown: 0, info: 0, low: 0, medium: 0, high: 1, critical: 0}
      - name: Other
        status: {pass: 1, fail: 0, warn: 0, error: 0, skip: 0}
        severities: {unknown: 1, info: 0, low: 0, medium: 0, high: 0, critical: 0}
  - name: kube-bench
    categories:
      - name: Nodes
        status: &bench-status {pass: 0, fail: 0, warn: 1, error: 1, skip: 0}
        severities: &bench-severities {unknown: 1, info: 0, low: 1, medium: 0, high: 0, critical: 0}
/v2/sources/Trivy%20Vulnerability/status-counts: &web-status {pass: 1, fail: 1, warn: 0, error: 0, skip: 0}
/v2/sources/Trivy%20Vulnerability/severity-counts: &web-severities {unknown: 1, info: 0, low: 0, medium: 0, high: 1, critical: 0}
/v2/sources/Trivy%20Vulnerability/use-resources: {resources: true}
/v2/sources/kube-bench/use-resources?status=error: {resources: false}
/v2/policies:
  - {source: Trivy Vulnerability, policy: CVE-2024-1, category: Images, severity: high, results: {fail: 1}}
  - {source: Trivy Vulnerability, policy: CVE-2024-2, category: Other, results: {pass: 1}}
  - {source: kube-bench, policy: cis, category: Nodes, results: {error: 1, warn: 1}}
/v2/findings:
  total: 4
  perResult: {pass: 1, fail: 1, warn: 1, error: 1}
  counts:
    - {source: Trivy Vulnerability, total: 2, counts: {pass: 1, fail: 1}}
    - {source: kube-bench, total: 2, counts: {warn: 1, error: 1}}
/v2/severity-findings:
  total: 4
  perResult: {unknown: 2, low: 1, high: 1}
  counts:
    - {source: Trivy Vulnerability, total: 2, counts: {unknown: 1, high: 1}}
    - {source: kube-bench, total: 2, counts: {unknown: 1, low: 1}}
/v2/total-results:
  count: 2
  items:
    - <<: &nothing {id: "", uid: "", name: "", kind: "", apiVersion: ""}
      source: Trivy Vulnerability
      status: *web-status
      severities: *web-severities
    - {<<: *nothing, source: kube-bench, status: *bench-status, severities: *bench-severities}
/v2/results-without-resources:
  count: 1
  items:
    - &no-access {id: ID, resourceId: ID, apiVersion: "", kind: "", name: "", source: kube-bench, policy: cis, rule: "1.1",
       status: error, category: Nodes, message: no access, timestamp: 1700000003}
/v2/properties/fixed-in: [{namespace: viewed, property: "3.1"}]
/v2/targets:
  loki:
    - {name: logs, type: Loki, minimumSeverity: high, filter: {status: {include: [fail]}}, customFields: {},
       properties: {api: /loki/api/v1/push}, auth: false, useTLS: false, secretRef: logs}
/v1/targets: [{name: logs, minimumSeverity: high, skipExistingOnStartup: true}]

/v2/namespace-scoped/results: &web-results
  count: 2
  items:
    - <<: &of-web {resourceId: ID, apiVersion: apps/v1, kind: Deployment, namespace: viewed, name: web, source: Trivy Vulnerability}
      id: r1
      policy: CVE-2024-1
      rule: libssl
      status: fail
      severity: high
      category: Images
      message: update libssl
      timestamp: 1700000000
      properties: {fixed-in: "3.1", resultID: r1}
    - {<<: *of-web, id: ID, policy: CVE-2024-2, rule: "", status: pass, message: "", timestamp: 1700000001}
/v2/namespace-scoped/resource-results:
  count: 1
  items:
    - <<: &web {id: ID, apiVersion: apps/v1, kind: Deployment, namespace: viewed, name: web, uid: u1}
      status: *web-status
      severities: *web-severities
/v2/namespace-scoped/kinds: [Deployment]
/v2/namespace-scoped/Trivy%20Vulnerability/status-counts: {viewed: *web-status}
/v2/namespace-scoped/Trivy%20Vulnerability/severity-counts: {viewed: *web-severities}

/v2/cluster-scoped/results: &cluster-results
  count: 2
  items:
    - *no-access
    - {id: ID, resourceId: ID, apiVersion: v1, kind: Node, name: node-1, source: kube-bench, policy: cis, rule: "4.1",
       status: warn, severity: low, category: Nodes, message: check the kubelet, timestamp: 1700000002}
/v2/cluster-scoped/resource-results:
  count: 1
  items:
    - <<: &node {id: ID, apiVersion: v1, kind: Node, name: node-1, uid: u2}
      status: {pass: 0, fail: 0, warn: 1, error: 0, skip: 0}
      severities: {unknown: 0, info: 0, low: 1, medium: 0, high: 0, critical: 0}
/v2/cluster-scoped/kinds: [Node]
/v2/cluster-scoped/kube-bench/status-counts: *bench-status
/v2/cluster-scoped/kube-bench/severity-counts: *bench-severities

/v2/resource/{id}: *web
/v2/resource/{id}/results: *web-results
/v2/resource/{id}/resource-results: [{<<: *web, source: Trivy Vulnerability, status: *web-status, severities: *web-severities}]
/v2/resource/{id}/status-counts: [{<<: *web-status, source: Trivy Vulnerability}]
/v2/resource/{id}/severity-counts: [{<<: *web-severities, source: Trivy Vulnerability}]
/v2/resource/{id}/source-categories: [*trivy-categories]

/v1/policy-reports:
  count: 1
  items: [{<<: *web-status, id: ID, namespace: viewed, name: trivy-web, source: Trivy Vulnerability, labels: {team: a}}]
/v1/cluster-policy-reports: {count: 1, items: [{<<: *bench-status, id: ID, name: bench, source: kube-bench, labels: {}}]}
/v1/rule-status-count?policy=CVE-2024-1&rule=libssl:
  [{status: fail, count: 1}, {status: error, count: 0}, {status: warn, count: 0}, {status: skip, count: 0}, {status: pass, count: 0}]

/v1/namespaced-resources/results: *web-results
/v1/namespaced-resources/status-counts?status=fail&status=skip:
  [{status: fail, items: [{namespace: viewed, count: 1}]}, {status: skip, items: []}]
/v1/namespaced-resources/resources: [*web]
/v1/namespaced-resources/policies: [CVE-2024-1, CVE-2024-2]
/v1/namespaced-resources/kinds: [Deployment]
/v1/namespaced-resources/categories: [Images]
/v1/namespaced-resources/sources: [Trivy Vulnerability]

/v1/cluster-resources/results: *cluster-results
/v1/cluster-resources/status-counts?status=warn: [{status: warn, count: 1}]
/v1/cluster-resources/resources: [*node]
/v1/cluster-resources/policies: [cis]
/v1/cluster-resources/kinds: [Node]
/v1/cluster-resources/categories: [Nodes]
/v1/cluster-resources/sources: [kube-bench]
