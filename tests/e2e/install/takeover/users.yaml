# What users had made. `depot` is so new that its ConfigMap is still to be generated.
{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {furnished: "yes"}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: depot, labels: {furnished: "yes"}}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: furnish}
spec:
  rules:
    - name: settings
      match:
        any: [{resources: {kinds: [Namespace], selector: {matchLabels: {furnished: "yes"}}}}]
      generate:
        synchronize: true
        apiVersion: v1
        kind: ConfigMap
        name: settings
        namespace: "{{request.object.metadata.name}}"
        data: {data: {tier: gold}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: owner}
spec:
  rules:
    - name: label
      match:
        any: [{resources: {kinds: [Service], namespaces: [shop]}}]
      validate:
        failureAction: Enforce
        message: A Service needs an owner.
        pattern: {metadata: {labels: {owner: "?*"}}}
---
apiVersion: kyverno.io/v2
kind: PolicyException
metadata: {name: old-services, namespace: shop}
spec:
  exceptions: [{policyName: owner, ruleNames: [label]}]
  match:
    any: [{resources: {kinds: [Service], names: [old-*]}}]
---
{apiVersion: v1, kind: Service, metadata: {name: till, namespace: shop, labels: {owner: a}}, spec: {clusterIP: None}}
