apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: default-seccomp
policies: [policy.yaml]
resources: [good.yaml, bad.yaml]
results:
  - policy: default-seccomp
    resources: [profiled]
    result: skip
  - policy: default-seccomp
    resources: [worker]
    patchedResources: patched.yaml
    result: pass
