apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: pinned-images
policies: [policy.yaml]
resources: [good.yaml, bad.yaml]
results:
  - policy: pinned-images
    resources: [web]
    result: pass
  - policy: pinned-images
    resources: [web-latest]
    result: fail
