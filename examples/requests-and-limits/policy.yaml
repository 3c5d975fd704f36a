# Denies a Pod that the scheduler cannot size, or that could take all of a node's memory.
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: requests-and-limits
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods]
  variables:
    - name: unsized
      expression: >-
        (object.spec.containers + object.spec.?initContainers.orValue([]))
          .filter(c, !(c.?resources.requests.cpu.hasValue() && c.?resources.requests.memory.hasValue()
            && c.?resources.limits.memory.hasValue()))
          .map(c, c.name)
  validations:
    - expression: size(variables.unsized) == 0
      messageExpression: "'give ' + variables.unsized.join(', ') + ' CPU and memory requests and a memory limit'"
