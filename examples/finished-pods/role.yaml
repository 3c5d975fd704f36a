# The cleanup controller deletes only what it is given the right to.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: finished-pods
  labels:
    rbac.kyverno.io/aggregate-to-cleanup-controller: "true"
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete]
