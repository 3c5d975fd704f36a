# Denies a privileged container. A key in =( ) is checked only where the Pod has it.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: no-privileged
spec:
  rules:
    - name: containers
      match:
        any:
          - resources:
              kinds: [Pod]
      validate:
        failureAction: Enforce
        message: a container must not be privileged
        pattern:
          spec:
            containers: &unprivileged
              - =(securityContext):
                  =(privileged): false
            =(initContainers): *unprivileged
            =(ephemeralContainers): *unprivileged
