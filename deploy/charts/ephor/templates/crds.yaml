{{- $crds := list }}
{{- range $path, $_ := .Files.Glob "files/crds/*.json" }}
{{- $text := $.Files.Get $path }}
{{- $crd := fromJson $text }}
{{- if and $.Values.crds.install (dig (splitList "." $crd.spec.group | first) $crd.spec.names.plural true ($.Values.crds.groups | default dict)) }}
{{- $crds = append $crds $crd }}
{{- end }}
{{- /* openreports.io has the same two kinds under other names, with two more fields that other producers write. */}}
{{- if and $.Values.openreports.installCrds (eq $crd.spec.group "wgpolicyk8s.io") }}
{{- $open := $text | replace "wgpolicyk8s.io" "openreports.io" | replace "v1alpha2" "v1alpha1" | replace "PolicyReport" "Report" | replace "policyreport" "report" | replace "polr\"" "reps\"" | fromJson }}
{{- $fields := (first $open.spec.versions).schema.openAPIV3Schema.properties }}
{{- $_ := set $fields "source" (dict "type" "string") }}
{{- $_ := set $fields "configuration" (dict "type" "object" "x-kubernetes-preserve-unknown-fields" true) }}
{{- $crds = append $crds $open }}
{{- end }}
{{- end }}
{{- $labels := merge (include "ephor.labels" (dict "root" $ "component" "crds") | fromYaml) (.Values.crds.customLabels | default dict) }}
{{- $annotations := merge (dict "helm.sh/resource-policy" "keep") (.Values.crds.annotations | default dict) }}
{{- range $crds }}
{{- $api := eq .spec.group "policies.kyverno.io" | ternary (index $.Values "kyverno-api") dict }}
---
apiVersion: {{ .apiVersion }}
kind: {{ .kind }}
metadata:
  name: {{ .metadata.name }}
  labels: {{- merge (deepCopy $labels) ($api.labels | default dict) | toYaml | nindent 4 }}
  annotations: {{- merge (deepCopy $annotations) ($api.annotations | default dict) | toYaml | nindent 4 }}
spec: {{ toJson .spec }}
{{- end }}
