{{- if .Values.global.templating.enabled }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ include "ephor.namespace" . }}
  labels: {{- include "ephor.labels" (dict "root" $ "component" "namespace") | nindent 4 }}
{{- end }}
