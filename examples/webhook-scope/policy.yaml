# Denies a load balancer without an owner. The API server itself tests the match condition, so other Services never
# wait for Ephor, and can be written even while it is down.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: webhook-scope
spec:
  webhookConfiguration:
    matchConditions:
      - name: is-a-load-balancer
        expression: object != null && has(object.spec.type) && object.spec.type == 'LoadBalancer'
  rules:
    - name: owner
      match:
        any:
          - resources:
              kinds: [Service]
      validate:
        failureAction: Enforce
        message: a load balancer needs an owner label
        pattern:
          metadata:
            labels:
              owner: "?*"
