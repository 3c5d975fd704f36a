# Both read every argument of every container.
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: arguments}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations:
    - expression: object.spec.containers.all(c, c.args.all(a, !a.startsWith('--debug')))
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: arguments}
spec:
  rules:
    - name: loop
      match: {any: [{resources: {kinds: [Pod]}}]}
      validate:
        failureAction: Enforce
        foreach:
          - list: request.object.spec.containers
            deny:
              conditions:
                any: [{key: "{{ element.args }}", operator: AnyIn, value: ["--debug*"]}]
