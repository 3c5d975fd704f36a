apiVersion: v1
kind: ResourceQuota
metadata:
  name: default
  namespace: sandbox
spec:
  hard:
    pods: "20"
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: default
  namespace: warehouse
spec:
  hard:
    pods: "200"
