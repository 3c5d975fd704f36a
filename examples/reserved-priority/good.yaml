apiVersion: v1
kind: Pod
metadata:
  name: ordinary
spec:
  containers:
    - name: main
      image: nginx:1.29
---
apiVersion: v1
kind: Pod
metadata:
  name: driver-7xk2p
  namespace: storage
spec:
  priorityClassName: system-node-critical
  containers:
    - name: main
      image: registry.example.com/storage/driver:1.8.0
