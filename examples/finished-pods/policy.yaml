# Every hour, deletes the Pods that have ended and that no controller will clean up.
apiVersion: kyverno.io/v2
kind: ClusterCleanupPolicy
metadata:
  name: finished-pods
spec:
  schedule: "0 * * * *"
  match:
    any:
      - resources:
          kinds: [Pod]
  conditions:
    all:
      - key: "{{ target.status.phase }}"
        operator: AnyIn
        value: [Succeeded, Failed]
      - key: "{{ length(target.metadata.ownerReferences || `[]`) }}"
        operator: Equals
        value: 0
