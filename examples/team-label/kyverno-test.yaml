apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: team-label
policies: [policy.yaml]
resources: [good.yaml, bad.yaml]
results:
  - policy: team-label
    resources: [cache]
    result: pass
  - policy: team-label
    resources: [stray]
    result: fail
