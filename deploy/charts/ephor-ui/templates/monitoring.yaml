{{- if .Values.monitoring.enabled }}
{{- $monitoring := .Values.monitoring }}
{{- $annotations := $monitoring.annotations | default dict }}
{{- with $monitoring.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "viewer.metadata" (list $ "-monitoring" (merge (dict "annotations" $annotations) (pick . "namespace" "labels"))) }}
spec:
  selector:
    matchLabels: {{ dict "app.kubernetes.io/name" (include "viewer.name" $) "app.kubernetes.io/instance" $.Release.Name | toJson }}
  namespaceSelector: {{ .namespaceSelector | default (dict "matchNames" (list (include "viewer.namespace" $))) | toJson }}
  endpoints:
    - port: {{ $.Values.ui.proxy.enabled | ternary "metrics" "http" }}
      {{- include "viewer.given" (pick . "interval" "scrapeTimeout" "honorLabels" "relabelings" "metricRelabelings") | indent 6 }}
      {{- with include "viewer.login" $ }}
      basicAuth:
        username: {name: {{ . }}, key: username}
        password: {name: {{ . }}, key: password}
      {{- end }}
{{- end }}

{{- with $monitoring.grafana }}
{{- if and .dashboards.enabled .dashboards.enable.overview }}
{{- $suffix := "-monitoring-overview-dashboard" }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "viewer.metadata" (list $ $suffix (dict
  "namespace" .namespace
  "labels" (dict .dashboards.label (toString .dashboards.value))
  "annotations" (merge (dict .folder.annotation .folder.name) $annotations)
)) }}
data:
  policy-reporter-dashboard.json: {{ include "viewer.dashboard" $ | quote }}
{{- if .grafanaDashboard.enabled }}
---
apiVersion: grafana.integreatly.org/v1beta1
kind: GrafanaDashboard
metadata: {{- include "viewer.metadata" (list $ $suffix (dict "namespace" .namespace "annotations" $annotations)) }}
spec:
  {{- include "viewer.given" (pick .grafanaDashboard "folder" "allowCrossNamespaceImport") | indent 2 }}
  instanceSelector: {{ pick .grafanaDashboard "matchLabels" | toJson }}
  configMapRef: {name: {{ include "viewer.fullname" $ }}{{ $suffix }}, key: policy-reporter-dashboard.json}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
