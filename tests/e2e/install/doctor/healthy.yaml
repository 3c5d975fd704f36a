apiVersion: v1
kind: ConfigMap
metadata: {name: teams}
data: {pattern: '?*'}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: labelled}
spec:
  rules:
    - name: team
      match: {any: [{resources: {kinds: [Pod]}}]}
      context: [{name: teams, configMap: {name: teams, namespace: default}}]
      validate:
        failureAction: Enforce
        pattern: {metadata: {labels: {team: '{{ teams.data.pattern }}'}}}
    - name: settings
      match: {any: [{resources: {kinds: [Pod]}}]}
      validate: {pattern: {spec: {=(hostPID): false}}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: furnished}
spec:
  rules:
    - name: settings
      match: {any: [{resources: {kinds: [Namespace]}}]}
      generate: {apiVersion: v1, kind: ConfigMap, name: settings, namespace: '{{ request.name }}', synchronize: true, data: {data: {a: b}}}
---
apiVersion: kyverno.io/v2
kind: PolicyException
metadata: {name: whole}
spec:
  exceptions: [{policyName: labelled, ruleNames: ['*team']}]
  match: {any: [{resources: {kinds: [Pod, Deployment], names: ['legacy*']}}]}
