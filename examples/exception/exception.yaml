# Lets the Pod that monitors the node use its network. Its report shows the policy as skipped.
apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata:
  name: node-monitor
spec:
  policyRefs:
    - kind: ValidatingPolicy
      name: no-host-network
  matchConditions:
    - name: is-the-monitor
      expression: object.metadata.name == 'node-monitor'
