apiVersion: v1
kind: Pod
metadata:
  name: look-alike
spec:
  initContainers:
    - name: setup
      image: registry.example.com.example.net/shop/setup:2.4.0
  containers:
    - name: main
      image: registry.example.com/shop/web:2.4.0
