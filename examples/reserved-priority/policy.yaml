# Keeps the priority classes that evict everything else for kube-system.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: reserved-priority
spec:
  rules:
    - name: system-classes
      match:
        any:
          - resources:
              kinds: [Pod]
      exclude:
        any:
          - resources:
              namespaces: [kube-system]
      validate:
        failureAction: Enforce
        message: the system priority classes are reserved
        pattern:
          spec:
            =(priorityClassName): "!system-*"
