{{- $owner := dict "root" $ "component" "monitoring" }}
{{- with .Values.grafana }}
{{- if .enabled }}
{{- $name := printf "%s-grafana" (tpl (replace `"kyverno.` `"ephor.` .configMapName) $) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "ephor.foreignMetadata" (list $owner $name .namespace .labels .annotations) | nindent 2 }}
data:
  kyverno-dashboard.json: {{ include "ephor.dashboard" $ | quote }}
{{- if .grafanaDashboard.create }}
---
apiVersion: grafana.integreatly.org/v1beta1
kind: GrafanaDashboard
metadata: {{- include "ephor.foreignMetadata" (list $owner $name .namespace nil nil) | nindent 2 }}
spec:
  {{- include "ephor.fields" (pick .grafanaDashboard "folder" "allowCrossNamespaceImport") | nindent 2 }}
  instanceSelector:
    matchLabels: {{- toYaml .grafanaDashboard.matchLabels | nindent 6 }}
  configMapRef: {name: {{ $name }}, key: kyverno-dashboard.json}
{{- end }}
{{- end }}
{{- end }}

{{- with .Values.prometheusRule }}
{{- if .enabled }}
{{- $admission := dict "root" $ "component" "admission-controller" }}
{{- include "ephor.describe" $admission }}
{{- $rules := $.Files.Get "files/alerts.yaml"
  | replace "NAMESPACE" (include "ephor.namespace" $)
  | replace "DEPLOYMENT" $admission.name
  | fromYaml
}}
{{- $groups := $rules.groups }}
{{- if not $.Values.reportsController.enabled }}
{{- $kept := list }}
{{- range (first $groups).rules }}{{ if ne .alert "KyvernoReportsStale" }}{{ $kept = append $kept . }}{{ end }}{{ end }}
{{- $_ := set (first $groups) "rules" $kept }}
{{- end }}
{{- $loose := list }}
{{- range .spec }}
{{- if hasKey . "rules" }}{{ $groups = append $groups . }}{{ else }}{{ $loose = append $loose . }}{{ end }}
{{- end }}
{{- with $loose }}{{ $groups = append $groups (dict "name" "ephor.custom" "rules" .) }}{{ end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "ephor.foreignMetadata" (list $owner (include "ephor.fullname" $) .namespace .additionalLabels .additionalAnnotations) | nindent 2 }}
spec:
  groups: {{- toYaml $groups | nindent 4 }}
{{- end }}
{{- end }}

{{/* Grafana's JSON for files/dashboard.yaml: three panels a line. */}}
{{- define "ephor.dashboard" }}
{{- $source := dict "type" "prometheus" "uid" "${source}" }}
{{- $panels := list }}
{{- range $place, $panel := .Files.Get "files/dashboard.yaml" | fromYamlArray }}
{{- $targets := list }}
{{- range $legend, $query := $panel.queries }}
{{- $query = $query | replace "NAMESPACE" (include "ephor.namespace" $) }}
{{- $targets = append $targets (dict "refId" (toString (len $targets)) "expr" $query "legendFormat" $legend) }}
{{- end }}
{{- $panels = append $panels (dict
  "id" (add1 $place) "type" "timeseries" "title" $panel.title "datasource" $source "targets" $targets
  "gridPos" (dict "x" (mul 8 (mod $place 3)) "y" (mul 8 (div $place 3)) "w" 8 "h" 8)
  "fieldConfig" (dict "defaults" (dict "unit" $panel.unit "min" 0))
) }}
{{- end }}
{{- dict
  "uid" "ephor" "title" "Ephor" "schemaVersion" 39 "refresh" "1m" "time" (dict "from" "now-6h" "to" "now") "panels" $panels
  "templating" (dict "list" (list (dict "name" "source" "label" "Data source" "type" "datasource" "query" "prometheus")))
  | toJson
}}
{{- end }}
