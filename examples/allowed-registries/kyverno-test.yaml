apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: allowed-registries
policies: [policy.yaml]
resources: [good.yaml, bad.yaml]
results:
  - policy: allowed-registries
    resources: [in-house]
    result: pass
  - policy: allowed-registries
    resources: [look-alike]
    result: fail
