# Denies images from any registry but these. It compares the whole host, so a look-alike prefix does not pass.
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: allowed-registries
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods]
  variables:
    - name: allowed
      expression: "['registry.example.com', 'mirror.example.com']"
    - name: foreign
      expression: >-
        (object.spec.containers + object.spec.?initContainers.orValue([]) + object.spec.?ephemeralContainers.orValue([]))
          .map(container, container.image)
          .filter(name, !(image(name).registry() in variables.allowed))
  validations:
    - expression: size(variables.foreign) == 0
      messageExpression: "variables.foreign.join(', ') + ' must come from ' + variables.allowed.join(' or ')"
