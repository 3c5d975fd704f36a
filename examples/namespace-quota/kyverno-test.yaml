apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: namespace-quota
policies: [policy.yaml]
resources: [resources.yaml]
results:
  - policy: namespace-quota
    resources: [sandbox, warehouse]
    generatedResource: generated.yaml
    result: pass
