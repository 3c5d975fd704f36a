apiVersion: v1
kind: Pod
metadata:
  name: web
  labels:
    team: shop
spec:
  containers:
    - name: main
      image: nginx:1.29
