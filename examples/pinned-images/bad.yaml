apiVersion: v1
kind: Pod
metadata:
  name: web-latest
  labels:
    team: shop
spec:
  containers:
    - name: main
      image: nginx:latest
