apiVersion: v1
kind: Pod
metadata:
  name: cache
  labels:
    team: shop
spec:
  containers:
    - name: main
      image: redis:8.2
