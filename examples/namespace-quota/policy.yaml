# Gives each new namespace a quota that fits its size label, and puts the quota back if someone changes it.
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata:
  name: namespace-quota
spec:
  evaluation:
    synchronize:
      enabled: true
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [namespaces]
  matchConditions:
    - name: is-no-system-namespace
      expression: "!object.metadata.name.startsWith('kube-')"
  variables:
    - name: large
      expression: object.metadata.?labels.size.orValue('') == 'large'
  generate:
    - template:
        interpolate: cel
        value: |
          apiVersion: v1
          kind: ResourceQuota
          metadata:
            name: default
            namespace: (( object.metadata.name ))
          spec:
            hard:
              pods: "(( variables.large ? '200' : '20' ))"
