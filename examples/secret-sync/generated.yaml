apiVersion: v1
kind: Secret
metadata:
  name: pull-secret
  namespace: shop
type: kubernetes.io/dockerconfigjson
data:
  .dockerconfigjson: eyJhdXRocyI6e319
