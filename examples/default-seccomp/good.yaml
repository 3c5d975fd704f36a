apiVersion: v1
kind: Pod
metadata:
  name: profiled
  labels:
    team: shop
spec:
  securityContext:
    seccompProfile:
      type: Localhost
      localhostProfile: profiles/web.json
  containers:
    - name: main
      image: nginx:1.29
