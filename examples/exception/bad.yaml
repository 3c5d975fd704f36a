apiVersion: v1
kind: Pod
metadata:
  name: web-on-host
  labels:
    team: shop
spec:
  hostNetwork: true
  containers:
    - name: main
      image: nginx:1.29
