{{/* Grafana's JSON for files/dashboard.yaml, with a variable for each label that it filters by. */}}
{{- define "viewer.dashboard" }}
{{- $grafana := .Values.monitoring.grafana }}
{{- $source := dict "type" $grafana.datasource.pluginId "uid" "${datasource}" }}
{{- $namespace := .Values.monitoring.serviceMonitor.honorLabels | ternary "namespace" "exported_namespace" }}
{{- $cluster := $grafana.dashboards.multicluster }}
{{- $labels := concat ($cluster.enabled | ternary (list $cluster.label) list) (list "source" "category" "severity" "policy") ($grafana.dashboards.labelFilter | default list) | uniq }}

{{- $variables := list (dict "name" "datasource" "label" $grafana.datasource.label "type" "datasource" "query" $grafana.datasource.pluginId) }}
{{- $matchers := list }}
{{- range append $labels $namespace }}
{{- $matchers = append $matchers (printf `%s=~"$%s"` . .) }}
{{- $variables = append $variables (dict
  "name" . "label" (trimPrefix "exported_" . | title) "type" "query" "datasource" $source "refresh" 2 "sort" 1
  "query" (printf `label_values({__name__=~"%spolicy_report_result"}, %s)` (eq . $namespace | ternary "" "(cluster_)?") .)
  "multi" true "includeAll" true "allValue" ".*" "current" (dict "text" "All" "value" "$__all")
) }}
{{- end }}

{{- $panels := list }}
{{- range $place, $panel := .Files.Get "files/dashboard.yaml" | replace "NAMESPACE" $namespace | fromYamlArray }}
{{- $query := $panel.query | replace "FILTER" (join ", " $matchers) | replace "SCOPE" (join ", " (initial $matchers)) }}
{{- $target := dict "refId" "A" "expr" $query "legendFormat" ($panel.legend | default "") "instant" (ne $panel.type "timeseries") }}
{{- if eq $panel.type "table" }}
{{- $_ := set $target "format" "table" }}
{{- $_ := set $panel "transformations" (list (dict "id" "organize" "options" (dict "excludeByName" (dict "Time" true)))) }}
{{- end }}
{{- $panels = append $panels (merge (omit $panel "query" "legend") (dict "id" (add1 $place) "datasource" $source "targets" (list $target))) }}
{{- end }}
{{- dict "uid" "ephor-ui" "title" "PolicyReports" "schemaVersion" 39 "panels" $panels "templating" (dict "list" $variables) | toJson }}
{{- end }}
