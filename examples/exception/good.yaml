apiVersion: v1
kind: Pod
metadata:
  name: node-monitor
  labels:
    team: platform
spec:
  hostNetwork: true
  containers:
    - name: main
      image: prom/node-exporter:v1.9.1
