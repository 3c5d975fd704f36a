apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: secret-sync
policies: [policy.yaml]
resources: [resources.yaml]
results:
  - policy: secret-sync
    rule: pull-secret
    resources: [shop]
    cloneSourceResource: source.yaml
    generatedResource: generated.yaml
    result: pass
