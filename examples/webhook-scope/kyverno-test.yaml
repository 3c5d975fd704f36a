apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: webhook-scope
policies: [policy.yaml]
resources: [good.yaml, bad.yaml]
results:
  - policy: webhook-scope
    rule: owner
    resources: [storefront]
    result: pass
  - policy: webhook-scope
    rule: owner
    resources: [internal]
    result: skip
  - policy: webhook-scope
    rule: owner
    resources: [unowned]
    result: fail
