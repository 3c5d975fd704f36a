# Denies a Pod whose image could change under it. Deployments and other Pod controllers are covered too.
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: pinned-images
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods]
  variables:
    - name: unpinned
      expression: >-
        (object.spec.containers + object.spec.?initContainers.orValue([]))
          .map(container, container.image)
          .filter(name, name.endsWith(':latest') || !name.matches(':[^/]+$'))
  validations:
    - expression: size(variables.unpinned) == 0
      messageExpression: "'pin ' + variables.unpinned.join(', ') + ' to a version'"
