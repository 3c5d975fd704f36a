# Every night, deletes the claims that no Pod mounts, in the namespaces that have asked for it.
apiVersion: policies.kyverno.io/v1
kind: DeletingPolicy
metadata:
  name: orphaned-claims
spec:
  schedule: "0 3 * * *"
  matchConstraints:
    namespaceSelector:
      matchLabels: {cleanup: orphaned-claims}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [persistentvolumeclaims]
  conditions:
    - name: no-pod-mounts-it
      expression: >-
        !resource.List("v1", "pods", object.metadata.namespace).items.exists(pod,
          pod.spec.?volumes.orValue([]).exists(volume,
            volume.?persistentVolumeClaim.claimName.orValue("") == object.metadata.name))
