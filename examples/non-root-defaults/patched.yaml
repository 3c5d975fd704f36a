apiVersion: v1
kind: Pod
metadata:
  name: database
spec:
  securityContext:
    runAsNonRoot: true
    runAsUser: 999
  containers:
    - name: main
      image: postgres:17.6
      securityContext:
        allowPrivilegeEscalation: false
