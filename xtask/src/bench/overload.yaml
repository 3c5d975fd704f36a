# The timeout gives each a webhook of its own, and so a path that is known.
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: costly-fail}
spec:
  failurePolicy: Fail
  webhookConfiguration: {timeoutSeconds: 5}
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  validations:
    - expression: object.spec.containers.all(c, c.args.all(a, c.args.all(b, b != '')))
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: costly-ignore}
spec:
  failurePolicy: Ignore
  webhookConfiguration: {timeoutSeconds: 5}
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  validations:
    - expression: object.spec.containers.all(c, c.args.all(a, c.args.all(b, b != '')))
