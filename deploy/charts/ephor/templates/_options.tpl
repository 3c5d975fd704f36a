{{/* The objects that a controller has only on request. Each takes a controller. */}}

{{- define "ephor.serviceMonitor" }}
{{- $monitor := .values.serviceMonitor }}
{{- if or (not .values.metricsService.create) .values.metering.disabled }}
{{- fail (printf "the %s's serviceMonitor needs metricsService.create, and metering that is not disabled" .component) }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "ephor.foreignMetadata" (list . .name $monitor.namespace $monitor.additionalLabels $monitor.additionalAnnotations) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "ephor.selector" . | nindent 6 }}
  namespaceSelector:
    matchNames: [{{ include "ephor.namespace" .root | quote }}]
  endpoints:
    - port: metrics-port
      {{- include "ephor.fields" (pick $monitor "interval" "scrapeTimeout" "tlsConfig" "relabelings" "metricRelabelings") | nindent 6 }}
      {{- if $monitor.secure }}
      scheme: https
      {{- end }}
{{- end }}

{{- define "ephor.autoscaler" }}
{{- $scaling := .values.autoscaling }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "ephor.metadata" (list . .name nil) | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ .name }}}
  {{- include "ephor.fields" (pick $scaling "minReplicas" "maxReplicas" "behavior") | nindent 2 }}
  metrics:
    {{- range $resource, $percent := dict "cpu" $scaling.targetCPUUtilizationPercentage "memory" $scaling.targetMemoryUtilizationPercentage }}
    {{- if $percent }}
    - type: Resource
      resource: {name: {{ $resource }}, target: {type: Utilization, averageUtilization: {{ $percent }}}}
    {{- end }}
    {{- end }}
{{- end }}

{{/* Gives the controller's requests a share of the API server that is theirs alone. */}}
{{- define "ephor.flowControl" }}
{{- $version := semverCompare ">=1.29.0-0" .root.Capabilities.KubeVersion.Version | ternary "v1" "v1beta3" }}
---
apiVersion: flowcontrol.apiserver.k8s.io/{{ $version }}
kind: PriorityLevelConfiguration
metadata:
  name: {{ .name }}
  labels: {{- include "ephor.labels" . | nindent 4 }}
spec: {{- toYaml .values.priorityLevelConfigurationSpec | nindent 2 }}
---
apiVersion: flowcontrol.apiserver.k8s.io/{{ $version }}
kind: FlowSchema
metadata:
  name: {{ .name }}
  labels: {{- include "ephor.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: {{ .name }}}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: {{ .account }}, namespace: {{ include "ephor.namespace" .root | quote }}}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
{{- end }}

{{- define "ephor.roots" }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "ephor.metadata" (list . (printf "%s-ca-certificates" .name) nil) | nindent 2 }}
data:
  ca-certificates.crt: {{ quote .roots.data }}
{{- end }}
