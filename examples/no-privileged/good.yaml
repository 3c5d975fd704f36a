apiVersion: v1
kind: Pod
metadata:
  name: api
  labels:
    team: shop
spec:
  containers:
    - name: main
      image: nginx:1.29
