apiVersion: v1
kind: Service
metadata:
  name: unowned
spec:
  type: LoadBalancer
  ports:
    - port: 443
