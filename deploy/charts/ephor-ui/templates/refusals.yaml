{{/* Renders nothing. It stops an install whose values ask for what the viewer does not do, and names each of them. */}}

{{/* Takes a dict. Writes a line with the `advice` for each `value` at or below the `path` that is not its `default`. */}}
{{- define "viewer.refuse" }}
{{- if kindIs "map" .value }}
{{- range $key, $member := .value }}
{{- $default := kindIs "map" $.default | ternary $.default dict }}
{{- include "viewer.refuse" (dict "path" (printf "%s.%s" $.path $key) "value" $member "default" (get $default $key) "advice" $.advice) }}
{{- end }}
{{- else if and .value (ne (toJson .value) (toJson .default)) }}
  {{ .path }}: {{ .advice }}
{{- end }}
{{- end }}

{{- define "viewer.refusals" }}
{{- range $group := .Files.Get "files/unsupported.yaml" | fromYamlArray }}
{{- range $pattern, $default := .values }}
{{- range $path := list (replace "*" "ui" $pattern) (replace "*" "plugin.kyverno" $pattern) | uniq }}
{{- $value := $.Values }}
{{- range splitList "." $path }}{{ $value = and $value (index $value .) }}{{ end }}
{{- include "viewer.refuse" (dict "path" $path "value" $value "default" $default "advice" $group.advice) }}
{{- end }}
{{- end }}
{{- end }}

{{- range $type, $target := include "viewer.targets" . | fromJson }}
{{- range $place, $destination := prepend (.channels | default list) $target }}
{{- if .skipTLS }}
  target.{{ $type }}{{ if $place }}.channels[{{ sub $place 1 }}]{{ end }}.skipTLS: certificates are always checked; name the server's CA in certificate
{{- end }}
{{- end }}
{{- end }}

{{- with .Values }}
{{- if eq .image.repository "kyverno/policy-reporter" }}
  image.repository: this is Policy Reporter's image; remove image.repository and image.tag, and set image.registry
{{- end }}
{{- if not (has .metrics.mode (list "detailed" "simple" "custom")) }}
  metrics.mode: it must be detailed, simple or custom
{{- end }}
{{- if and (not .basicAuth.secretRef) (ne (empty .basicAuth.username) (empty .basicAuth.password)) }}
  basicAuth: it needs both username and password, or secretRef
{{- end }}
{{- if and .basicAuth.secretRef (or .basicAuth.username .basicAuth.password) }}
  basicAuth.secretRef: the Secret must hold both username and password; remove them from the values
{{- end }}
{{- if and .ui.proxy.enabled (not (or .basicAuth.secretRef .basicAuth.password .networkPolicy.enabled (and .ui.enabled (or .ui.sidecarContainers .ui.networkPolicy.enabled)))) }}
  ui.proxy.enabled: any Pod could claim to be any user; run the proxy in ui.sidecarContainers, or set basicAuth or networkPolicy
{{- end }}
{{- if and .monitoring.enabled (not .service.enabled) (not .ui.proxy.enabled) }}
  service.enabled: the ServiceMonitor needs this Service
{{- end }}
{{- end }}
{{- end }}

{{- with include "viewer.refusals" . }}{{ fail (printf "these values cannot work:%s" .) }}{{ end }}
