# What other producers write, in both APIs.
apiVersion: wgpolicyk8s.io/v1alpha2
kind: PolicyReport
metadata: {name: trivy-web, namespace: viewed, labels: {team: a}}
scope: {apiVersion: apps/v1, kind: Deployment, namespace: viewed, name: web, uid: u1}
results:
  - source: Trivy Vulnerability
    policy: CVE-2024-1
    rule: libssl
    result: fail
    severity: high
    category: Images
    message: update libssl
    properties: {fixed-in: "3.1", resultID: r1}
    timestamp: {seconds: 1700000000, nanos: 0}
  - {source: Trivy Vulnerability, policy: CVE-2024-2, result: pass, timestamp: {seconds: 1700000001, nanos: 0}}
---
apiVersion: openreports.io/v1alpha1
kind: ClusterReport
metadata: {name: bench}
source: kube-bench
results:
  - policy: cis
    rule: "4.1"
    result: warn
    severity: low
    category: Nodes
    message: check the kubelet
    resources: [{apiVersion: v1, kind: Node, name: node-1, uid: u2}]
    timestamp: {seconds: 1700000002, nanos: 0}
  - {policy: cis, rule: "1.1", result: error, category: Nodes, message: no access, timestamp: {seconds: 1700000003, nanos: 0}}
