apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: non-root-defaults
policies: [policy.yaml]
resources: [resources.yaml]
results:
  - policy: non-root-defaults
    rule: security-context
    resources: [database]
    patchedResources: patched.yaml
    failOnMissingResources: true
    result: pass
