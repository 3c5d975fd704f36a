{{- define "viewer.name" }}{{ .Values.nameOverride | default "policy-reporter" }}{{ end }}

{{- define "viewer.fullname" }}
{{- $name := include "viewer.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- .Values.fullnameOverride | default $joined | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "viewer.namespace" }}{{ .Values.namespaceOverride | default .Release.Namespace }}{{ end }}

{{- define "viewer.account" }}
{{- with .Values.serviceAccount }}{{ .name | default (.create | ternary (include "viewer.fullname" $) "default") }}{{ end }}
{{- end }}

{{/* A Deployment's selector cannot change, so this is Policy Reporter's. */}}
{{- define "viewer.selector" }}
{{- .Values.selectorLabels | default (dict "app.kubernetes.io/name" (include "viewer.name" .) "app.kubernetes.io/instance" .Release.Name) | toJson }}
{{- end }}

{{/* The name of the port that answers without a person: probes and scrapes go there. */}}
{{- define "viewer.machinePort" }}{{ .Values.ui.proxy.enabled | ternary "metrics" .Values.port.name }}{{ end }}

{{/* The members of a dict that have a value, as YAML. */}}
{{- define "viewer.given" }}
{{- range $key, $value := . }}{{ if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}{{ end }}
{{- end }}

{{/* Takes a list: the root, a suffix for the name, and a dict that may have `namespace`, `labels` and `annotations`. */}}
{{- define "viewer.metadata" }}
{{- $root := first . }}
{{- $own := last . }}
{{- $labels := dict
  "app.kubernetes.io/name" (printf "%s%s" (include "viewer.name" $root) (eq (index . 1) "-ui" | ternary "-ui" ""))
  "app.kubernetes.io/instance" $root.Release.Name
  "app.kubernetes.io/part-of" "policy-reporter"
  "app.kubernetes.io/version" $root.Chart.AppVersion
  "app.kubernetes.io/managed-by" $root.Release.Service
}}
{{- include "viewer.given" (dict
  "name" (printf "%s%s" (include "viewer.fullname" $root) (index . 1))
  "namespace" (and (not $own.isClusterWide) ($own.namespace | default (include "viewer.namespace" $root)))
  "labels" (merge dict ($own.labels | default dict) ($root.Values.global.labels | default dict) $labels)
  "annotations" (merge dict ($own.annotations | default dict) ($root.Values.annotations | default dict))
) | indent 2 }}
{{- end }}

{{/* Every target and channel, as a JSON list. */}}
{{- define "viewer.destinations" }}
{{- $all := list }}
{{- range include "viewer.targets" . | fromJson }}{{ $all = concat $all (list .) (.channels | default list) }}{{ end }}
{{- toJson $all }}
{{- end }}

{{/* The targets that are in use, by type. */}}
{{- define "viewer.targets" }}
{{- $used := dict }}
{{- range $type, $target := pick .Values.target "webhook" "slack" "teams" "discord" "loki" "elasticsearch" "alertManager" }}
{{- with $target }}{{ if or .webhook .host .secretRef .mountedSecret .channels }}{{ $_ := set $used $type . }}{{ end }}{{ end }}
{{- end }}
{{- toJson $used }}
{{- end }}

{{/* Not empty if the replicas need a Lease. */}}
{{- define "viewer.elects" }}{{ if and (gt (int .Values.replicaCount) 1) (include "viewer.targets" . | fromJson) }}yes{{ end }}{{ end }}

{{/* The Secret of the basic authentication, if there is any. */}}
{{- define "viewer.login" }}
{{- with .Values.basicAuth }}{{ .secretRef | default (empty .username | ternary "" (printf "%s-auth" (include "viewer.fullname" $))) }}{{ end }}
{{- end }}

{{- define "viewer.config" }}
{{- $ui := .Values.ui }}
{{- $plugin := .Values.plugin.kyverno }}
{{- include "viewer.given" (dict
  "disablePages" (not $ui.enabled)
  "disableRest" (not (or $ui.enabled .Values.rest.enabled))
  "basePath" $ui.basePath
  "exceptionNamespace" $ui.exceptionNamespace
  "proxy" (and $ui.proxy.enabled (omit $ui.proxy "metricsPort"))
  "metricsPort" (and $ui.proxy.enabled $ui.proxy.metricsPort)
  "basicAuth" (and (include "viewer.login" .) (dict "secretRef" (include "viewer.login" .)))
  "reportFilter" .Values.reportFilter
  "sourceFilters" .Values.sourceFilters
  "blockReports" (and $plugin.enabled $plugin.blockReports.enabled (omit $plugin.blockReports "policyReport"))
  "metrics" (set (deepCopy .Values.metrics) "enabled" (or .Values.metrics.enabled .Values.monitoring.enabled))
  "target" (include "viewer.targets" . | fromJson)
  "httpAllowlist" .Values.httpAllowlist
  "lease" (and (include "viewer.elects" .) (dict "name" (include "viewer.fullname" .) "retryPeriod" .Values.leaderElection.retryPeriod))
) }}
{{- if kindIs "slice" .Values.httpBlocklist }}
httpBlocklist: {{ toJson .Values.httpBlocklist }}
{{- end }}
{{- end }}
