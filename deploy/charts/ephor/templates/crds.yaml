{{- if .Values.crds.install }}
{{- $labels := merge (include "ephor.labels" (dict "root" $ "component" "crds") | fromYaml) (.Values.crds.customLabels | default dict) }}
{{- $annotations := merge (dict "helm.sh/resource-policy" "keep") (.Values.crds.annotations | default dict) }}
{{- range $path, $_ := .Files.Glob "files/crds/*.json" }}
{{- $crd := $.Files.Get $path | fromJson }}
{{- if dig (splitList "." $crd.spec.group | first) $crd.spec.names.plural true ($.Values.crds.groups | default dict) }}
---
apiVersion: {{ $crd.apiVersion }}
kind: {{ $crd.kind }}
metadata:
  name: {{ $crd.metadata.name }}
  labels: {{- toYaml $labels | nindent 4 }}
  annotations: {{- toYaml $annotations | nindent 4 }}
spec: {{ toJson $crd.spec }}
{{- end }}
{{- end }}
{{- end }}
