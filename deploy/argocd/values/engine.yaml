# Public values. The private file comes after this one, and must set global.image.registry.
crds:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false

# Argo CD deletes later waves first. So these Pods still have their rights as they stop, and remove their webhooks,
# even before Argo CD 3.3, which is the first to run the chart's pre-delete hook.
admissionController:
  replicas: 3
  annotations:
    argocd.argoproj.io/sync-wave: "1"
cleanupController:
  annotations:
    argocd.argoproj.io/sync-wave: "1"
