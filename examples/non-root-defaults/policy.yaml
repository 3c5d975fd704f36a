# Makes a new Pod run without root, unless its author has chosen otherwise. `+()` adds a field only where it is absent.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: non-root-defaults
spec:
  rules:
    - name: security-context
      match:
        any:
          - resources:
              kinds: [Pod]
              operations: [CREATE]
      mutate:
        patchStrategicMerge:
          spec:
            securityContext:
              +(runAsNonRoot): true
              +(runAsUser): 65532
            containers:
              - (name): "*"
                securityContext:
                  +(allowPrivilegeEscalation): false
