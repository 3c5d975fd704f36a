apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: exception
policies: [policy.yaml]
resources: [good.yaml, bad.yaml]
exceptions: [exception.yaml]
results:
  - policy: no-host-network
    resources: [node-monitor]
    result: skip
  - policy: no-host-network
    resources: [web-on-host]
    result: fail
