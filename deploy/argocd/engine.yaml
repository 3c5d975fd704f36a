apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  # Argo CD may write this name to the label app.kubernetes.io/instance, so it is the release's.
  name: kyverno
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
    # Fields that the cluster fills in, such as the rules of an aggregated role, are then no difference.
    argocd.argoproj.io/compare-options: ServerSideDiff=true
  finalizers: [resources-finalizer.argocd.argoproj.io]
spec:
  project: ephor
  destination: {server: https://kubernetes.default.svc, namespace: kyverno}
  sources:
    - repoURL: https://git.example.com/platform/ephor.git
      targetRevision: main
      path: deploy/charts/ephor
      helm:
        releaseName: kyverno
        valueFiles: [../../argocd/values/engine.yaml, $private/ephor/engine.yaml]
    - repoURL: https://git.example.com/platform/private-values.git
      targetRevision: main
      ref: private
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
    retry:
      limit: 10
      backoff: {duration: 5s, factor: 2, maxDuration: 2m}
