# The policy leaves the images of other registries alone. Pair it with allowed-registries.
apiVersion: v1
kind: Pod
metadata:
  name: third-party
spec:
  containers:
    - name: main
      image: nginx:1.29
