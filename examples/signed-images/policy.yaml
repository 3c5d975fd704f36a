# Pins each in-house image to its digest, and denies it unless this key has signed that digest.
# Put in your own registry, and the cosign.pub that `cosign generate-key-pair` writes.
apiVersion: policies.kyverno.io/v1
kind: ImageValidatingPolicy
metadata:
  name: signed-images
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods]
  matchImageReferences:
    - glob: registry.example.com/*
  attestors:
    - name: release
      cosign:
        key:
          data: |
            -----BEGIN PUBLIC KEY-----
            MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEgIYG8BNIigtjQxLYxwsPj8ceIyEW
            LKmVr0bEgM1g4TNFPQ2P+pv+XKKsYmBEsW3wsCkGYm0oTwd29Yi79fgOWQ==
            -----END PUBLIC KEY-----
        ctlog:
          insecureIgnoreTlog: true
  validations:
    - expression: >-
        (images.containers + images.initContainers + images.ephemeralContainers)
          .all(name, verifyImageSignatures(name, [attestors.release]) > 0)
      message: In-house images must be signed with the release key.
