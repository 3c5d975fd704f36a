apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: creator-label
policies: [policy.yaml]
resources: [resources.yaml]
userinfo: user.yaml
results:
  - policy: creator-label
    rule: created-by
    resources: [settings]
    patchedResources: patched.yaml
    failOnMissingResources: true
    result: pass
