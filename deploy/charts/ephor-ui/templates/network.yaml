{{/* The ways in: one set for the API and one for the pages, as in Policy Reporter, to the same Pods. */}}
{{- $sets := dict "" .Values }}
{{- if .Values.ui.enabled }}{{ $_ := set $sets "-ui" .Values.ui }}{{ end }}
{{- range $suffix, $set := $sets }}
{{- $service := printf "%s%s" (include "viewer.fullname" $) $suffix }}
{{- $port := $set.service.port }}

{{- with $set.service }}
{{- if or $suffix .enabled }}
---
apiVersion: v1
kind: Service
metadata: {{- include "viewer.metadata" (list $ $suffix .) }}
spec:
  type: {{ .type }}
  selector: {{ include "viewer.selector" $ }}
  ports:
    - {name: http, port: {{ $port }}, targetPort: {{ $.Values.port.name }}, protocol: TCP}
    {{- range .additionalPorts }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
{{- end }}

{{- with $set.ingress }}
{{- if .enabled }}
{{- $backend := dict "service" (dict "name" $service "port" (dict "number" (int (.port | default $port)))) }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {{- include "viewer.metadata" (list $ $suffix .) }}
spec:
  {{- include "viewer.given" (dict "ingressClassName" .className "tls" .tls) | indent 2 }}
  rules:
    {{- range .hosts }}
    - host: {{ tpl (.host | default "") $ | quote }}
      http:
        paths:
          {{- range .paths | default (list dict) }}
          - {{ merge (dict "backend" $backend) . (dict "path" "/" "pathType" "Prefix") | toJson }}
          {{- end }}
    {{- end }}
{{- end }}
{{- end }}

{{- with $set.httproute }}
{{- if .enabled }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {{- include "viewer.metadata" (list $ $suffix .) }}
spec:
  {{- include "viewer.given" (pick . "parentRefs" "hostnames") | indent 2 }}
  rules:
    {{- range .rules }}
    - {{ merge dict . (dict "backendRefs" (list (dict "name" $service "port" $port))) | toJson }}
    {{- end }}
{{- end }}
{{- end }}

{{- with $set.networkPolicy }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "viewer.metadata" (list $ $suffix dict) }}
spec:
  podSelector:
    matchLabels: {{ include "viewer.selector" $ }}
  policyTypes: [Ingress, Egress]
  {{- include "viewer.given" (pick . "ingress" "egress") | indent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{- /* A Service of its own, so that a LoadBalancer for the others never exposes every namespace's metrics. */}}
{{- if and .Values.ui.proxy.enabled (or .Values.metrics.enabled .Values.monitoring.enabled) }}
---
apiVersion: v1
kind: Service
metadata: {{- include "viewer.metadata" (list . "-metrics" dict) }}
spec:
  selector: {{ include "viewer.selector" . }}
  ports:
    - {name: metrics, port: {{ .Values.ui.proxy.metricsPort }}, targetPort: metrics, protocol: TCP}
{{- end }}
