apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: finished-pods
policies: [policy.yaml]
resources: [resources.yaml]
# `pass` means that the Pod would be deleted.
results:
  - policy: finished-pods
    resources: [ended]
    result: pass
  - policy: finished-pods
    resources: [running, of-a-job]
    result: fail
