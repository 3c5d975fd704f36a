apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: broken}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE]}]}
  validations: [{expression: '('}]
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: resting, annotations: {ephor.dev/paused: 'true'}}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE]}]}
  validations: [{expression: '!has(object.spec.ephemeralContainers)'}]
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: needy}
spec:
  rules:
    - name: key
      match: {any: [{resources: {kinds: [Namespace]}}]}
      generate: {apiVersion: v1, kind: Secret, name: key, namespace: '{{ request.name }}', data: {type: Opaque}}
    - name: stamp
      match: {any: [{resources: {kinds: [Namespace]}}]}
      mutate: {targets: [{apiVersion: v1, kind: Pod}], patchStrategicMerge: {metadata: {labels: {a: b}}}}
    - name: typed
      match: {any: [{resources: {kinds: [Secret]}}]}
      context: [{name: types, configMap: {name: absent, namespace: default}}]
      validate: {pattern: {type: '{{ types.data.allowed }}'}}
---
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata: {name: needy-cel}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [namespaces], operations: [CREATE]}]}
  variables: [{name: account, expression: "resource.Get('v1', 'configmaps', 'ops', 'absent').data.account"}]
  generate:
    - expression: >-
        generator.Apply(object.metadata.name,
        [{'apiVersion': dyn('v1'), 'kind': dyn('ServiceAccount'), 'metadata': dyn({'name': variables.account})}])
---
apiVersion: policies.kyverno.io/v1
kind: MutatingPolicy
metadata: {name: restamp}
spec:
  evaluation: {mutateExisting: {enabled: true}}
  matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [services], operations: [CREATE]}]}
  matchConditions: [{name: web, expression: "object.metadata.name == 'web'"}]
  mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/metadata/labels/a', value: 'b'}]"}}]
---
apiVersion: kyverno.io/v2
kind: ClusterCleanupPolicy
metadata: {name: sweep}
spec:
  schedule: 0 0 1 1 *
  match: {any: [{resources: {kinds: [Namespace], namespaceSelector: {matchLabels: {stale: 'true'}}}}]}
---
apiVersion: kyverno.io/v1
kind: Policy
metadata: {name: quirky}
spec:
  rules:
    - name: asks
      match: {any: [{resources: {kinds: [Service]}}]}
      context:
        - {name: owners, apiCall: {service: {url: 'https://owners.example'}}}
        - {name: shared, globalReference: {name: shared}}
        - {name: others, apiCall: {urlPath: /api/v1/namespaces/default/pods/../services}}
      validate: {pattern: {metadata: {labels: {'example.com/*': '?*'}}}}
    - name: patches
      match: {any: [{resources: {kinds: [Service]}}]}
      mutate: {patchesJson6902: '{{ request.object.metadata.annotations.patch }}'}
---
apiVersion: kyverno.io/v2
kind: UpdateRequest
metadata: {name: ur-old, namespace: kyverno}
spec: {requestType: generate, policy: needy, rule: key, resource: {kind: Namespace, name: shop}, context: {}, deleteDownstream: false}
---
apiVersion: kyverno.io/v2
kind: PolicyException
metadata: {name: elsewhere, namespace: kyverno, annotations: {ephor.dev/expires: soon}}
spec:
  exceptions: [{policyName: labelled, ruleNames: ['*']}]
  match: {any: [{resources: {kinds: [Pod]}}]}
---
apiVersion: kyverno.io/v2
kind: PolicyException
metadata: {name: typos}
spec:
  exceptions: [{policyName: labelled, ruleNames: [teem]}, {policyName: gone, ruleNames: [team]}]
  match: {any: [{resources: {kinds: [Pod]}}]}
---
apiVersion: kyverno.io/v2
kind: PolicyException
metadata: {name: half}
spec:
  exceptions: [{policyName: labelled, ruleNames: [team]}]
  match: {any: [{resources: {kinds: [Pod, Deployment], operations: [CREATE]}}]}
  podSecurity: [{controlName: Sysctls}]
---
apiVersion: kyverno.io/v2
kind: PolicyException
metadata: {name: bare}
spec:
  exceptions: [{policyName: labelled, ruleNames: [team]}]
  match: {any: [{resources: {kinds: [Pod]}}]}
---
apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {name: ended}
spec:
  policyRefs: [{kind: DeletingPolicy, name: gone}]
  expiresAt: '2020-01-01T00:00:00Z'
