apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: signed-images
policies: [policy.yaml]
resources: [good.yaml, bad.yaml]
results:
  - policy: signed-images
    resources: [third-party]
    result: pass
  - policy: signed-images
    resources: [by-tag]
    result: fail
