apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  # Argo CD may write this name to the label app.kubernetes.io/instance, so it is the release's.
  name: policy-reporter
  annotations:
    argocd.argoproj.io/sync-wave: "0"
    argocd.argoproj.io/compare-options: ServerSideDiff=true
  finalizers: [resources-finalizer.argocd.argoproj.io]
spec:
  project: ephor
  destination: {server: https://kubernetes.default.svc, namespace: policy-reporter}
  sources:
    - repoURL: https://git.example.com/platform/ephor.git
      targetRevision: main
      path: deploy/charts/ephor-ui
      helm:
        releaseName: policy-reporter
        valueFiles: [../../argocd/values/viewer.yaml, $private/ephor/viewer.yaml]
    - repoURL: https://git.example.com/platform/private-values.git
      targetRevision: main
      ref: private
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
    retry:
      limit: 10
      backoff: {duration: 5s, factor: 2, maxDuration: 2m}
