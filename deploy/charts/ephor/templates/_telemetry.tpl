{{/* Adds to a controller's flags, environment and rights what `metering` and `tracing` ask for. Writes nothing. */}}
{{- define "ephor.telemetry" }}
{{- $metering := .values.metering }}
{{- $tracing := .values.tracing }}
{{- $secrets := dict "apiGroups" (list "") "resources" (list "secrets") }}
{{- $authorities := list }}
{{- if not (has $metering.config (list "prometheus" "grpc")) }}
{{- fail (printf "the %s's metering.config must be prometheus or grpc" .component) }}
{{- else if eq $metering.config "grpc" }}
{{- $_ := merge .flags (dict "otelConfig" "grpc" "otelCollector" $metering.collector "transportCreds" $metering.creds) }}
{{- $authorities = append $authorities $metering.creds }}
{{- end }}
{{- if $tracing.enabled }}
{{- $_ := merge .flags (dict "enableTracing" true "tracingAddress" $tracing.address "tracingPort" $tracing.port "tracingCreds" $tracing.creds) }}
{{- $authorities = append $authorities $tracing.creds }}
{{- end }}
{{- with compact $authorities }}
{{- $_ := set $ "rules" (append $.rules (merge (dict "resourceNames" (uniq .) "verbs" (list "get")) $secrets)) }}
{{- end }}
{{- if $metering.secure }}
{{- $stem := printf "%s.%s.svc.kyverno-tls" .metricsService (include "ephor.namespace" .root) }}
{{- $names := list (printf "%s-ca" $stem) (printf "%s-pair" $stem) }}
{{- $_ := merge .flags (dict "metricsCASecretName" (first $names) "metricsTLSSecretName" (last $names) "metricsKeyAlgorithm" $metering.tlsKeyAlgorithm) }}
{{- $_ := set .env "METRICS_SVC" .metricsService }}
{{- $_ := set . "rules" (concat .rules (list
  (merge (dict "verbs" (list "create")) $secrets)
  (merge (dict "resourceNames" $names "verbs" (list "get" "list" "watch" "update")) $secrets)
)) }}
{{- range pick .values "startupProbe" "livenessProbe" "readinessProbe" }}
{{- if eq (toString ((.).httpGet).port) "metrics-port" }}{{ $_ := set .httpGet "scheme" "HTTPS" }}{{ end }}
{{- end }}
{{- end }}
{{- end }}
