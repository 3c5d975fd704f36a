# Admits a Pod that names no team, and reports it.
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: team-label
  annotations:
    policies.kyverno.io/category: Ownership
    policies.kyverno.io/severity: low
spec:
  validationActions: [Audit]
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods]
  validations:
    - expression: object.metadata.?labels.team.orValue('') != ''
      message: add a team label, so that we know whom to call
