# What `resource.List` finds in a test.
apiVersion: cli.kyverno.io/v1alpha1
kind: Context
spec:
  resources:
    - apiVersion: v1
      kind: Pod
      metadata:
        name: preview
        namespace: previews
      spec:
        volumes:
          - name: data
            persistentVolumeClaim:
              claimName: mounted
