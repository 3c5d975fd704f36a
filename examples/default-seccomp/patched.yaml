apiVersion: v1
kind: Pod
metadata:
  name: worker
  labels:
    team: shop
spec:
  securityContext:
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: main
      image: nginx:1.29
