apiVersion: v1
kind: Pod
metadata:
  name: pushy
spec:
  priorityClassName: system-cluster-critical
  containers:
    - name: main
      image: nginx:1.29
