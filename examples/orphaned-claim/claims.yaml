apiVersion: v1
kind: Namespace
metadata:
  name: previews
  labels: {cleanup: orphaned-claims}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: preview, namespace: previews}
---
apiVersion: v1
kind: Pod
metadata: {name: preview, namespace: previews, labels: {team: shop}}
spec:
  serviceAccountName: preview
  containers:
    - {name: web, image: "nginx:1.29"}
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: mounted}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: mounted, namespace: previews}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: orphaned, namespace: previews}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
