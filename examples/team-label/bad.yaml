apiVersion: v1
kind: Pod
metadata:
  name: stray
spec:
  containers:
    - name: main
      image: redis:8.2
