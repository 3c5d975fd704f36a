apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: furnish}
spec:
  rules:
    - name: settings
      match:
        any: [{resources: {kinds: [Namespace], names: [shop]}}]
      generate:
        generateExisting: true
        synchronize: true
        apiVersion: v1
        kind: ConfigMap
        name: settings
        namespace: "{{request.object.metadata.name}}"
        data: {data: {tier: gold}}
