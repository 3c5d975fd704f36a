{{/*
What every controller has. A controller's own file starts a dict with `root` and `component`, has
`ephor.describe` fill it in, adds what is particular to it, and passes it to `ephor.controller`:

  flags, env      dicts of its own flags and environment variables
  ports           its container ports beside the metrics port
  clusterRules    its rights in the cluster
  onlyDeletes     true if it makes no reports, and reads neither the other policies nor what `view` can
  rules           its rights in the release's namespace
*/}}

{{- define "ephor.describe" }}
{{- $values := get .root.Values (.component | replace "-controller" "Controller") }}
{{- $name := printf "%s-%s" (include "ephor.name" .root) .component }}
{{- $_ := set . "values" $values }}
{{- $_ := set . "container" ($values.container | default $values) }}
{{- $_ := set . "containerName" "controller" }}
{{- $_ := set . "name" $name }}
{{- $_ := set . "metricsService" (printf "%s-metrics" $name) }}
{{- $_ := set . "role" (printf "%s:%s" (include "ephor.fullname" .root) .component) }}
{{- $_ := set . "account" ($values.rbac.serviceAccount.name | default $name) }}
{{- $_ := set . "features" (mergeOverwrite (deepCopy .root.Values.features) ($values.featuresOverride | default dict)) }}
{{- $_ := set . "watchesCrds" (or $values.crdWatcher .root.Values.global.crdWatcher | default false) }}
{{- $ownRoots := or ($values.caCertificates).data ($values.caCertificates).volume }}
{{- $_ := set . "roots" ($ownRoots | empty | ternary .root.Values.global.caCertificates $values.caCertificates) }}
{{- $_ := set . "ports" list }}
{{- $_ := set . "env" dict }}
{{- if and (not $values.rbac.create) (not $values.rbac.serviceAccount.name) }}
{{- fail (printf "the %s needs rbac.serviceAccount.name when rbac.create is false" .component) }}
{{- end }}
{{- end }}

{{- define "ephor.controller" }}
{{- $_ := set . "ports" (append .ports (dict "name" "metrics-port" "containerPort" .values.metering.port "protocol" "TCP")) }}
{{- if (.values.certManager).enabled }}{{ $_ := set .flags "disableCertManagerController" true }}{{ end }}
{{- include "ephor.telemetry" . }}
{{- if .env.KYVERNO_SVC }}{{ include "ephor.readiness" . }}{{ end }}
{{- include "ephor.deployment" . }}
{{- if .values.rbac.create }}{{ include "ephor.rbac" . }}{{ end }}
{{- if .values.metricsService.create }}
{{- include "ephor.service" (list . .metricsService .values.metricsService (dict "name" "metrics-port")) }}
{{- end }}
{{- $scales := (.values.autoscaling).enabled }}
{{- $fewest := $scales | empty | ternary .values.replicas (.values.autoscaling).minReplicas }}
{{- if or .values.podDisruptionBudget.enabled (gt (int $fewest) 1) }}{{ include "ephor.budget" . }}{{ end }}
{{- if $scales }}{{ include "ephor.autoscaler" . }}{{ end }}
{{- if (.values.serviceMonitor).enabled }}{{ include "ephor.serviceMonitor" . }}{{ end }}
{{- if .values.apiPriorityAndFairness }}{{ include "ephor.flowControl" . }}{{ end }}
{{- if .roots.data }}{{ include "ephor.roots" . }}{{ end }}
{{- if .env.KYVERNO_SVC }}{{ include "ephor.certificates" . }}{{ end }}
{{- if .values.networkPolicy.enabled }}{{ include "ephor.networkPolicy" . }}{{ end }}
{{- end }}

{{/*
Completes the readiness probe of a controller with webhooks. On their port each probe is a TLS handshake, for which
reviews wait. Flags in `extraArgs` can put the metrics port out of the kubelet's reach. Writes nothing.
*/}}
{{- define "ephor.readiness" }}
{{- $flags := merge dict (.values.extraArgs | default dict) (.container.extraArgs | default dict) }}
{{- $notPlain := or .values.metering.secure (pick $flags "metricsHost" "metricsPort" "metricsTLSSecretName") }}
{{- with (.values.readinessProbe).httpGet }}
{{- if not (or .port .scheme $notPlain) }}{{ $_ := set . "port" "metrics-port" }}{{ end }}
{{- $_ := merge . (dict "port" "https" "scheme" (eq (toString .port) "metrics-port" | ternary "HTTP" "HTTPS")) }}
{{- end }}
{{- end }}

{{- define "ephor.deployment" }}
{{- $values := .values }}
{{- $labels := include "ephor.labels" . }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .name }}
  namespace: {{ include "ephor.namespace" .root | quote }}
  labels: {{- merge (fromYaml $labels) ($values.labels | default dict) | toYaml | nindent 4 }}
  {{- include "ephor.fields" (pick $values "annotations") | nindent 2 }}
spec:
  {{- if not (or (kindIs "invalid" $values.replicas) ($values.autoscaling).enabled) }}
  {{- if lt (int $values.replicas) 1 }}{{ fail (printf "the %s needs at least 1 replica" .component) }}{{ end }}
  replicas: {{ int $values.replicas }}
  {{- end }}
  revisionHistoryLimit: {{ $values.revisionHistoryLimit }}
  {{- include "ephor.fields" (dict "strategy" $values.updateStrategy) | nindent 2 }}
  selector:
    matchLabels: {{- include "ephor.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (fromYaml $labels) ($values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- tpl (include "ephor.fields" (dict "annotations" $values.podAnnotations)) .root | nindent 6 }}
    spec:
      {{- include "ephor.pod" . | nindent 6 }}
      containers:
        - name: {{ .containerName }}
          {{- include "ephor.container" . | nindent 10 }}
          args: {{- include "ephor.args" . | nindent 12 }}
          ports: {{- toYaml .ports | nindent 12 }}
          {{- include "ephor.fields" (pick $values "startupProbe" "livenessProbe" "readinessProbe") | nindent 10 }}
        {{- with $values.extraContainers }}{{ toYaml . | nindent 8 }}{{ end }}
{{- end }}

{{/* Takes a list: the controller, the Service's name, its values, and the container port's name with any more port fields. */}}
{{- define "ephor.service" }}
{{- $controller := index . 0 }}
{{- $service := index . 2 }}
{{- $port := merge (dict "port" $service.port "targetPort" (index . 3).name "protocol" "TCP") (index . 3) }}
{{- if and (eq $service.type "NodePort") $service.nodePort }}{{ $_ := set $port "nodePort" $service.nodePort }}{{ end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "ephor.metadata" (list $controller (index . 1) $service.annotations) | nindent 2 }}
spec:
  {{- include "ephor.fields" (pick $service "type" "trafficDistribution") | nindent 2 }}
  selector: {{- include "ephor.selector" $controller | nindent 4 }}
  ports: {{- toYaml (list $port) | nindent 4 }}
{{- end }}

{{- define "ephor.budget" }}
{{- $budget := .values.podDisruptionBudget }}
{{- if and $budget.minAvailable $budget.maxUnavailable }}
{{- fail (printf "the %s's podDisruptionBudget has both minAvailable and maxUnavailable; set one to null" .component) }}
{{- end }}
---
apiVersion: {{ .root.Values.apiVersionOverride.podDisruptionBudget | default "policy/v1" }}
kind: PodDisruptionBudget
metadata: {{- include "ephor.metadata" (list . .name nil) | nindent 2 }}
spec:
  {{- if or $budget.maxUnavailable (and (kindIs "invalid" $budget.minAvailable) (not (kindIs "invalid" $budget.maxUnavailable))) }}
  maxUnavailable: {{ $budget.maxUnavailable }}
  {{- else }}
  minAvailable: {{ $budget.minAvailable | default 0 }}
  {{- end }}
  {{- include "ephor.fields" (pick $budget "unhealthyPodEvictionPolicy") | nindent 2 }}
  selector:
    matchLabels: {{- include "ephor.selector" . | nindent 6 }}
{{- end }}

{{- define "ephor.networkPolicy" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "ephor.metadata" (list . .name nil) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "ephor.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        {{- range .ports }}
        - {protocol: TCP, port: {{ .containerPort }}}
        {{- end }}
      {{- include "ephor.fields" (dict "from" .values.networkPolicy.ingressFrom) | nindent 6 }}
{{- end }}
