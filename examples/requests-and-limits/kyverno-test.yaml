apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: requests-and-limits
policies: [policy.yaml]
resources: [good.yaml, bad.yaml]
results:
  - policy: requests-and-limits
    resources: [sized]
    result: pass
  - policy: requests-and-limits
    resources: [unlimited]
    result: fail
