apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  labels:
    example.com/created-by: ann_example.com
