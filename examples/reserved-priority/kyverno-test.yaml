apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: reserved-priority
policies: [policy.yaml]
resources: [good.yaml, bad.yaml]
exceptions: [exception.yaml]
results:
  - policy: reserved-priority
    rule: system-classes
    resources: [ordinary]
    result: pass
  - policy: reserved-priority
    rule: system-classes
    resources: [storage/driver-7xk2p]
    result: skip
  - policy: reserved-priority
    rule: system-classes
    resources: [pushy]
    result: fail
