# The chart's ClusterPolicies are written in CEL. This one has the usual forms of the others, and fails the same Pods.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: usual-forms
spec:
  validationFailureAction: Enforce
  rules:
    - name: pattern
      match: &pods {any: [{resources: {kinds: [Pod]}}]}
      validate:
        message: Containers may add only harmless capabilities.
        pattern:
          metadata: {=(annotations): {=(example.com/*): "?*"}}
          spec:
            =(hostNetwork): "false"
            =(volumes): [{X(hostPath): "null"}]
            containers:
              - image: "registry.example.com/* | !*:latest"
                =(ports): [{=(hostPort): 0, containerPort: ">0"}]
                securityContext: {capabilities: {=(add): CHOWN}}
    - name: any-pattern
      match: *pods
      validate:
        anyPattern:
          - spec: {containers: [{securityContext: {runAsNonRoot: true}}]}
          - spec: {securityContext: {runAsNonRoot: "true", runAsUser: ">0"}}
    - name: deny
      match: *pods
      preconditions:
        all: [{key: "{{ request.operation || 'BACKGROUND' }}", operator: NotEquals, value: DELETE}]
      validate:
        deny:
          conditions:
            all: [{key: "{{ request.object.spec.volumes[].keys(@)[] || '' }}", operator: AnyIn, value: [nfs, hostPath]}]
    - name: foreach
      match: *pods
      validate:
        message: "{{ request.object.metadata.name }} adds a capability."
        foreach:
          - list: request.object.spec.[initContainers, containers][]
            deny:
              conditions:
                any:
                  - {key: "{{ element.securityContext.capabilities.add[] || `[]` }}", operator: AnyNotIn, value: [CHOWN]}
                  - {key: "{{ length(element.name) }}", operator: GreaterThan, value: 63}
