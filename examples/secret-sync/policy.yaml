# Copies a pull secret into each namespace that asks for it, and keeps the copies in step with the source.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: secret-sync
spec:
  rules:
    - name: pull-secret
      match:
        any:
          - resources:
              kinds: [Namespace]
              selector:
                matchLabels:
                  example.com/pull-secret: "true"
      generate:
        generateExisting: true
        synchronize: true
        apiVersion: v1
        kind: Secret
        name: pull-secret
        namespace: "{{ request.object.metadata.name }}"
        clone:
          namespace: default
          name: pull-secret
