# What Kyverno leaves for users.yaml. The test puts the UID of each object for `$<name>`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: shop
  labels:
    app.kubernetes.io/managed-by: kyverno
    generate.kyverno.io/policy-name: furnish
    generate.kyverno.io/policy-namespace: ""
    generate.kyverno.io/rule-name: settings
    generate.kyverno.io/trigger-group: ""
    generate.kyverno.io/trigger-version: v1
    generate.kyverno.io/trigger-kind: Namespace
    generate.kyverno.io/trigger-namespace: ""
    generate.kyverno.io/trigger-uid: $shop
data: {tier: gold}
---
apiVersion: wgpolicyk8s.io/v1alpha2
kind: PolicyReport
metadata:
  name: $till
  namespace: shop
  labels: {app.kubernetes.io/managed-by: kyverno}
  ownerReferences: [{apiVersion: v1, kind: Service, name: till, uid: $till}]
scope: {apiVersion: v1, kind: Service, name: till, namespace: shop, uid: $till}
results: [{policy: owner, rule: label, result: fail, message: from before the label, source: kyverno, scored: true}]
summary: {fail: 1}
---
apiVersion: kyverno.io/v2
kind: UpdateRequest
metadata:
  name: ur-x7k2p
  namespace: kyverno
  labels: {generate.kyverno.io/policy-name: furnish}
spec:
  requestType: generate
  policy: furnish
  rule: ""
  resource: {}
  deleteDownstream: false
  ruleContext:
    - {rule: settings, deleteDownstream: false, trigger: {apiVersion: v1, kind: Namespace, name: depot, uid: $depot}}
  context:
    userInfo: {userInfo: {username: alice}}
    admissionRequestInfo: {operation: CREATE}
