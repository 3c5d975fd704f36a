{{/* Filters for the chart's own objects, which keep Ephor able to restart when its namespace is policed. */}}
{{- define "ephor.ownFilters" }}
{{- $namespace := include "ephor.namespace" . }}
{{- $fullname := include "ephor.fullname" . }}
{{- $named := list
  (list "ConfigMap" (include "ephor.configName" .))
  (list "ConfigMap" (include "ephor.metricsConfigName" .))
  (list "Service" (printf "%s-svc" $fullname))
  (list "Service" (printf "%s-svc-metrics" $fullname))
  (list "Secret" (printf "%s-svc.%s.svc.*" $fullname $namespace))
  (list "Service" (printf "%s-cleanup-controller" (include "ephor.name" .)))
  (list "Secret" (printf "%s-cleanup-controller.%s.svc.*" (include "ephor.name" .) $namespace))
  (list "Job" (printf "%s-hook-pre-delete" $fullname))
  (list "Pod" (printf "%s-hook-pre-delete-*" $fullname))
}}
{{- range list "admission-controller" "background-controller" "cleanup-controller" "reports-controller" }}
{{- $c := dict "root" $ "component" . }}
{{- include "ephor.describe" $c }}
{{- range list "" ":core" ":additional" }} [ClusterRole,*,{{ $c.role }}{{ . }}]{{ end }} [ClusterRoleBinding,*,{{ $c.role }}]
{{- $named = concat $named (list
  (list "ServiceAccount" $c.account)
  (list "Role" $c.role)
  (list "RoleBinding" $c.role)
  (list "Deployment" $c.name)
  (list "Pod" (printf "%s-*" $c.name))
  (list "Service" $c.metricsService)
  (list "PodDisruptionBudget" $c.name)
  (list "NetworkPolicy" $c.name)
  (list "ServiceMonitor" $c.name)
) }}
{{- end }}
{{- if .Values.config.excludeKyvernoNamespace }}{{ $named = list }}{{ end }}
{{- range $named }} [{{ first . }},{{ $namespace }},{{ last . }}]
{{- if has (first .) (list "ServiceAccount" "Deployment" "Pod" "Service" "Job" "PodDisruptionBudget") }} [{{ first . }}/?*,{{ $namespace }},{{ last . }}]{{ end }}
{{- end }}
{{- end }}

{{- define "ephor.resourceFilters" }}
{{- $config := .Values.config }}
{{- $filters := list }}
{{- if $config.excludeKyvernoNamespace }}{{ $filters = list (printf "[*/*,%s,*]" (include "ephor.namespace" .)) }}{{ end }}
{{- range $config.resourceFilters }}
{{- /* A list copied from Kyverno's values calls its templates. Those for its own objects are covered above. */}}
{{- if not (regexMatch `"kyverno\.([a-z]+-controller|config)\.` .) }}
{{- $filters = append $filters (tpl (replace `"kyverno.` `"ephor.` .) $) }}
{{- end }}
{{- end }}
{{- $kept := list }}
{{- range concat $filters (include "ephor.ownFilters" . | trim | splitList " ") }}
{{- $namespace := splitList "," . | rest | first }}
{{- if not (or (has . $config.resourceFiltersExclude) (has $namespace $config.resourceFiltersExcludeNamespaces)) }}
{{- $kept = append $kept . }}
{{- end }}
{{- end }}
{{- range $config.resourceFiltersInclude }}{{ $kept = append $kept (tpl (replace `"kyverno.` `"ephor.` .) $) }}{{ end }}
{{- range $config.resourceFiltersIncludeNamespaces }}{{ $kept = append $kept (printf "[*/*,%s,*]" .) }}{{ end }}
{{- uniq $kept | join " " }}
{{- end }}

{{- define "ephor.webhookSelectors" }}
{{- $webhooks := deepCopy (.Values.config.webhooks | default dict) }}
{{- if not (kindIs "map" $webhooks) }}{{ fail "config.webhooks must be one object, not a list" }}{{ end }}
{{- if .Values.config.excludeKyvernoNamespace }}
{{- $selector := $webhooks.namespaceSelector | default dict }}
{{- $own := dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" (list (include "ephor.namespace" .)) }}
{{- $_ := set $selector "matchExpressions" (append ($selector.matchExpressions | default list) $own) }}
{{- $_ := set $webhooks "namespaceSelector" $selector }}
{{- end }}
{{- toJson $webhooks }}
{{- end }}

{{- $owner := dict "root" $ "component" "config" }}
{{- with .Values.config }}
{{- if .create }}
{{- $annotations := deepCopy (.annotations | default dict) }}
{{- if .preserve }}{{ $_ := set $annotations "helm.sh/resource-policy" "keep" }}{{ end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "ephor.metadata" (list $owner (include "ephor.configName" $) $annotations) | nindent 2 }}
data:
  resourceFilters: {{ include "ephor.resourceFilters" $ | quote }}
  webhooks: {{ include "ephor.webhookSelectors" $ | quote }}
  {{- range $key, $list := pick . "excludeGroups" "excludeUsernames" "excludeRoles" "excludeClusterRoles" }}
  {{- with $list }}
  {{ $key }}: {{ join "," . | quote }}
  {{- end }}
  {{- end }}
  {{- range $key, $value := pick . "defaultRegistry" "successEventActions" "maxContextSize" "updateRequestThreshold" "webhookAnnotations" "webhookLabels" "matchConditions" }}
  {{- with $value }}
  {{ $key }}: {{ kindIs "string" . | ternary . (toJson .) | quote }}
  {{- end }}
  {{- end }}
  generateSuccessEvents: {{ quote .generateSuccessEvents }}
  enableDefaultRegistryMutation: {{ quote .enableDefaultRegistryMutation }}
{{- end }}
{{- end }}

{{- with .Values.metricsConfig }}
{{- if .create }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "ephor.metadata" (list $owner (include "ephor.metricsConfigName" $) .annotations) | nindent 2 }}
data:
  {{- include "ephor.fields" (dict
    "namespaces" (and .namespaces (toJson .namespaces))
    "metricsExposure" (and .metricsExposure (toJson .metricsExposure))
    "bucketBoundaries" (join ", " .bucketBoundaries)
    "metricsRefreshInterval" .metricsRefreshInterval
  ) | nindent 2 }}
{{- end }}
{{- end }}
