{{/* Names and labels. They are Kyverno's, whatever this chart is called, because selectors cannot change. */}}

{{- define "ephor.name" -}}
{{ .Values.nameOverride | default "kyverno" | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "ephor.fullname" -}}
{{- $name := include "ephor.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- .Values.fullnameOverride | default $joined | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "ephor.namespace" -}}
{{ .Values.namespaceOverride | default .Release.Namespace }}
{{- end }}

{{- define "ephor.configName" -}}
{{- if and (not .Values.config.create) (not .Values.config.name) }}
{{- fail "config.name must name a ConfigMap when config.create is false" }}
{{- end }}
{{- .Values.config.name | default (include "ephor.fullname" .) }}
{{- end }}

{{- define "ephor.metricsConfigName" -}}
{{- if and (not .Values.metricsConfig.create) (not .Values.metricsConfig.name) }}
{{- fail "metricsConfig.name must name a ConfigMap when metricsConfig.create is false" }}
{{- end }}
{{- .Values.metricsConfig.name | default (printf "%s-metrics" (include "ephor.fullname" .)) }}
{{- end }}

{{/* Takes `root` and `component`. */}}
{{- define "ephor.selector" -}}
app.kubernetes.io/component: {{ .component }}
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/part-of: {{ include "ephor.fullname" .root | quote }}
{{- end }}

{{/* Takes `root`, `component` and, for a controller, `name`. */}}
{{- define "ephor.labels" -}}
{{- $chart := .root.Chart }}
{{- $labels := include "ephor.selector" . | fromYaml }}
{{- $templating := .root.Values.global.templating }}
{{- $_ := set $labels "app.kubernetes.io/version" ($templating.version | default $chart.Version | toString | replace "+" "_") }}
{{- if not $templating.enabled }}
{{- $_ := set $labels "app.kubernetes.io/managed-by" .root.Release.Service }}
{{- $_ := set $labels "helm.sh/chart" (printf "%s-%s" $chart.Name $chart.Version | replace "+" "_") }}
{{- end }}
{{- with .name }}{{ $_ := set $labels "app.kubernetes.io/name" . }}{{ end }}
{{- merge $labels (.root.Values.customLabels | default dict) | toYaml }}
{{- end }}

{{/* The metadata of a namespaced object. Takes a list: what `ephor.labels` takes, a name, and annotations. */}}
{{- define "ephor.metadata" -}}
{{- $owner := index . 0 -}}
name: {{ index . 1 }}
namespace: {{ include "ephor.namespace" $owner.root | quote }}
labels: {{- include "ephor.labels" $owner | nindent 2 }}
{{- with index . 2 }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* The same for an object that another tool looks for. Takes a list: owner, name, namespace, labels, annotations. */}}
{{- define "ephor.foreignMetadata" -}}
{{- $metadata := include "ephor.metadata" (list (index . 0) (index . 1) (index . 4)) | fromYaml }}
{{- with index . 2 }}{{ $_ := set $metadata "namespace" . }}{{ end }}
{{- $_ := merge $metadata.labels (index . 3 | default dict) }}
{{- toYaml $metadata }}
{{- end }}

{{/* Writes the entries of a dict that are not empty. */}}
{{- define "ephor.fields" -}}
{{- $present := dict }}
{{- range $key, $value := . }}{{ if $value }}{{ $_ := set $present $key $value }}{{ end }}{{ end }}
{{- with $present }}{{ toYaml . }}{{ end }}
{{- end }}
