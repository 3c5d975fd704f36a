# Only admission pins a tag. In a file it fails for want of a digest, before any registry is asked.
apiVersion: v1
kind: Pod
metadata:
  name: by-tag
spec:
  containers:
    - name: main
      image: registry.example.com/shop/web:2.4.0
