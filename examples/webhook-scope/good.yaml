apiVersion: v1
kind: Service
metadata:
  name: storefront
  labels:
    owner: shop
spec:
  type: LoadBalancer
  ports:
    - port: 443
---
apiVersion: v1
kind: Service
metadata:
  name: internal
spec:
  ports:
    - port: 8080
