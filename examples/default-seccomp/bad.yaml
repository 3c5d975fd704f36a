apiVersion: v1
kind: Pod
metadata:
  name: worker
  labels:
    team: shop
spec:
  containers:
    - name: main
      image: nginx:1.29
