# Gives the container runtime's seccomp profile to a new Pod that names none.
apiVersion: policies.kyverno.io/v1
kind: MutatingPolicy
metadata:
  name: default-seccomp
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
  matchConditions:
    - name: has-no-profile
      expression: "!object.spec.?securityContext.seccompProfile.hasValue()"
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          Object{spec: Object.spec{securityContext: Object.spec.securityContext{
            seccompProfile: Object.spec.securityContext.seccompProfile{type: "RuntimeDefault"}
          }}}
