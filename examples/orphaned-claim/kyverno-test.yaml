apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: orphaned-claim
policies: [policy.yaml]
resources: [claims.yaml]
context: context.yaml
values:
  namespaceSelector:
    - name: previews
      labels: {cleanup: orphaned-claims}
# `pass` means that the claim would be deleted.
results:
  - policy: orphaned-claims
    resources: [orphaned]
    result: pass
  - policy: orphaned-claims
    resources: [mounted]
    result: fail
