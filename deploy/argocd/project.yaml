# Here and in the Applications, replace the two URLs: your copy of Ephor, and the repository of your private values.
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata:
  name: ephor
  annotations:
    argocd.argoproj.io/sync-wave: "-2"
  # The project outlasts its Applications, which need it to remove their objects.
  finalizers: [resources-finalizer.argocd.argoproj.io]
spec:
  description: The policy engine, its policies and the report viewer
  sourceRepos:
    - https://git.example.com/platform/ephor.git
    - https://git.example.com/platform/private-values.git
  destinations:
    - {server: https://kubernetes.default.svc, namespace: kyverno}
    - {server: https://kubernetes.default.svc, namespace: policy-reporter}
  clusterResourceWhitelist:
    - {group: "", kind: Namespace}
    - {group: apiextensions.k8s.io, kind: CustomResourceDefinition}
    - {group: rbac.authorization.k8s.io, kind: ClusterRole}
    - {group: rbac.authorization.k8s.io, kind: ClusterRoleBinding}
    - {group: flowcontrol.apiserver.k8s.io, kind: "*"}
    - {group: kyverno.io, kind: "*"}
    - {group: policies.kyverno.io, kind: "*"}
