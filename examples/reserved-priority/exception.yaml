# The storage driver has to outlive the Pods whose volumes it serves.
apiVersion: kyverno.io/v2
kind: PolicyException
metadata:
  name: storage-driver
spec:
  exceptions:
    - policyName: reserved-priority
      ruleNames: [system-classes, autogen-system-classes]
  match:
    any:
      - resources:
          kinds: [Pod, DaemonSet]
          namespaces: [storage]
          names: [driver*]
