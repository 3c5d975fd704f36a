apiVersion: v1
kind: Pod
metadata:
  name: debugger
  labels:
    team: shop
spec:
  containers:
    - name: main
      image: nginx:1.29
      securityContext:
        privileged: true
