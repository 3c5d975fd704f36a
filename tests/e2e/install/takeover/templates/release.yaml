{{- range $path, $_ := .Files.Glob "definitions/*" }}
---
{{ $.Files.Get $path }}
{{- end }}
{{- range list "admission" "background" "cleanup" "reports" }}
{{- $name := printf "kyverno-%s-controller" . }}
{{- $labels := dict "app.kubernetes.io/component" (printf "%s-controller" .) "app.kubernetes.io/instance" "kyverno" "app.kubernetes.io/part-of" "kyverno" }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}}
spec:
  selector: {matchLabels: {{ toJson $labels }}}
  template:
    metadata: {labels: {{ toJson $labels }}}
    spec:
      serviceAccountName: {{ $name }}
      {{- if eq . "admission" }}
      initContainers: [{name: kyverno-pre, image: kyverno}]
      {{- end }}
      containers: [{name: {{ eq . "admission" | ternary "kyverno" "controller" }}, image: kyverno, args: [--profile]}]
{{- end }}
