apiVersion: v1
kind: Pod
metadata:
  name: sized
spec:
  containers:
    - name: main
      image: nginx:1.29
      resources:
        requests: {cpu: 100m, memory: 64Mi}
        limits: {memory: 128Mi}
