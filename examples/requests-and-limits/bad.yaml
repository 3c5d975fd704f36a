apiVersion: apps/v1
kind: Deployment
metadata:
  name: unlimited
spec:
  selector:
    matchLabels: {app: unlimited}
  template:
    metadata:
      labels: {app: unlimited}
    spec:
      containers:
        - name: main
          image: nginx:1.29
          resources:
            requests: {cpu: 100m, memory: 64Mi}
