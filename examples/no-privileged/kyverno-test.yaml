apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: no-privileged
policies: [policy.yaml]
resources: [good.yaml, bad.yaml]
results:
  - policy: no-privileged
    rule: containers
    resources: [api]
    result: pass
  - policy: no-privileged
    rule: containers
    resources: [debugger]
    result: fail
