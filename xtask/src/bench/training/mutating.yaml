apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: usual-patches
spec:
  rules:
    - name: merge
      match: &pods {any: [{resources: {kinds: [Pod], namespaces: ["review*"]}}]}
      exclude: {any: [{resources: {selector: {matchLabels: {exempt: "true"}}}}]}
      context:
        - {name: short, variable: {jmesPath: "truncate(request.object.metadata.name, `20`)"}}
      mutate:
        patchStrategicMerge:
          metadata: {labels: {example.com/name: "{{ short }}"}}
          spec:
            containers: [{(name): "*", +(workingDir): /tmp}]
    - name: json-patch
      match: *pods
      mutate:
        patchesJson6902: "[{op: add, path: /metadata/labels/patched, value: classic}]"
---
apiVersion: policies.kyverno.io/v1
kind: MutatingPolicy
metadata:
  name: usual-mutations
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  matchConditions:
    - {name: outside-system, expression: "!request.namespace.startsWith('kube-')"}
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          Object{spec: Object.spec{containers: object.spec.containers.map(c,
            Object.spec.containers{name: c.name, imagePullPolicy: "Always"})}}
    - patchType: JSONPatch
      jsonPatch:
        expression: '[JSONPatch{op: "add", path: "/metadata/labels/mutated", value: "cel"}]'
