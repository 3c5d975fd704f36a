{{- $values := .Values }}
{{- $config := include "viewer.config" . }}
{{- $selector := include "viewer.selector" . | fromJson }}
apiVersion: v1
kind: Secret
metadata: {{- include "viewer.metadata" (list . "-config" dict) }}
data:
  config.yaml: {{ b64enc $config }}
{{- with $values.basicAuth }}
{{- if and .username (not .secretRef) }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "viewer.metadata" (list $ "-auth" dict) }}
data:
  username: {{ b64enc .username }}
  password: {{ b64enc .password }}
{{- end }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "viewer.metadata" (list . "" dict) }}
spec:
  replicas: {{ $values.replicaCount }}
  revisionHistoryLimit: {{ $values.revisionHistoryLimit }}
  {{- include "viewer.given" (dict "strategy" $values.updateStrategy) | indent 2 }}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ merge dict $selector ($values.podLabels | default dict) ($values.global.labels | default dict) | toJson }}
      {{- /* The settings are read once, so a change must replace the Pods. */}}
      {{- $checksum := dict "checksum/secret" (list $config $values.basicAuth | toJson | sha256sum) }}
      annotations: {{ merge $checksum ($values.podAnnotations | default dict) ($values.annotations | default dict) | toJson }}
    spec:
      serviceAccountName: {{ include "viewer.account" . }}
      automountServiceAccountToken: {{ $values.serviceAccount.automount }}
      {{- include "viewer.given" (merge
        (pick $values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints")
        (dict "securityContext" $values.podSecurityContext "volumes" $values.extraVolumes.volumes)
      ) | indent 6 }}
      containers:
        - name: policy-reporter
          {{- with $values.image }}
          image: {{ printf "%s:%v" (list .registry .repository | compact | join "/") (.tag | default $.Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          {{- $level := int $values.logging.logLevel }}
          args:
            - --configSecret={{ include "viewer.fullname" . }}-config
            {{- if and $values.ui.enabled $values.ui.proxy.enabled $values.ui.sidecarContainers }}
            {{- /* Whoever reaches this port can name any person, so only the sidecar may. */}}
            - --host=127.0.0.1
            {{- end }}
            - --port={{ $values.port.number }}
            - --loggingFormat={{ eq $values.logging.encoding "json" | ternary "json" "text" }}
            - --v={{ lt $level 0 | ternary 4 (gt $level 0 | ternary 0 2) }}
          ports:
            - {name: {{ $values.port.name }}, containerPort: {{ $values.port.number }}, protocol: TCP}
            {{- if $values.ui.proxy.enabled }}
            - {name: metrics, containerPort: {{ $values.ui.proxy.metricsPort }}, protocol: TCP}
            {{- end }}
          {{- range $probe, $path := dict "livenessProbe" "/healthz" "readinessProbe" "/ready" }}
          {{- $own := dict "httpGet" (dict "path" $path "port" (include "viewer.machinePort" $)) }}
          {{ $probe }}: {{ mergeOverwrite $own (index $values $probe | default dict) | toJson }}
          {{- end }}
          {{- include "viewer.given" (merge
            (pick $values "resources" "securityContext") (dict "env" $values.envVars "volumeMounts" $values.extraVolumes.volumeMounts)
          ) | indent 10 }}
        {{- range $name, $container := $values.ui.enabled | ternary $values.ui.sidecarContainers dict }}
        - {{ merge (dict "name" $name) $container | toJson }}
        {{- end }}
{{- if gt (int $values.replicaCount) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "viewer.metadata" (list . "" dict) }}
spec:
  {{- with $values.podDisruptionBudget }}
  {{- pick . (kindIs "invalid" .maxUnavailable | ternary "minAvailable" "maxUnavailable") | toYaml | nindent 2 }}
  {{- end }}
  selector:
    matchLabels: {{ toJson $selector }}
{{- end }}
{{- range $values.extraManifests }}
---
{{ tpl (kindIs "string" . | ternary (toString .) (toYaml .)) $ }}
{{- end }}
