apiVersion: v1
kind: Pod
metadata:
  name: in-house
spec:
  containers:
    - name: main
      image: registry.example.com/shop/web:2.4.0
