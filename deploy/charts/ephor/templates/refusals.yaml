{{/* Renders nothing. It stops an install whose values ask for what Ephor does not do, and names each of them. */}}

{{/* Takes a list: a path, its value and its default. Writes a line for each path below it that asks for something. */}}
{{- define "ephor.asked" }}
{{- $path := index . 0 }}
{{- $value := index . 1 }}
{{- $default := index . 2 }}
{{- if kindIs "map" $value }}
{{- /* An image's defaultRegistry is the chart maker's, and differs between copies of the chart. */}}
{{- range $key, $member := omit $value "defaultRegistry" }}
{{- include "ephor.asked" (list (printf "%s.%s" $path $key) $member (and (kindIs "map" $default) (index $default $key))) }}
{{- end }}
{{- else if and $value (ne (toJson $value) (toJson $default)) }}
{{ $path }}
{{- end }}
{{- end }}

{{- if eq (include "ephor.namespace" .) "kube-system" }}
{{- fail "install Ephor in a namespace of its own, not in kube-system" }}
{{- end }}

{{- $controllers := list "admissionController" "backgroundController" "cleanupController" "reportsController" }}
{{- $refusals := list }}
{{- range $group := .Files.Get "files/unsupported.yaml" | fromYamlArray }}
{{- range $pattern, $default := $group.values }}
{{- $paths := list $pattern }}
{{- range $controllers }}
{{- $paths = append $paths ($pattern | replace "*" . | replace "features." (printf "%s.featuresOverride." .)) }}
{{- end }}
{{- range $path := uniq $paths }}
{{- $value := $.Values }}
{{- range splitList "." $path }}{{ $value = and $value (index $value .) }}{{ end }}
{{- range include "ephor.asked" (list $path $value $default) | splitList "\n" | compact }}
{{- $refusals = append $refusals (printf "%s: %s" . $group.advice) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- range $group, $plurals := .Values.crds.groups }}
{{- range $plural, $_ := $plurals }}
{{- if not ($.Files.Glob (printf "files/crds/%s.%s.*json" $plural $group)) }}
{{- $refusals = append $refusals (printf "crds.groups.%s.%s: there is no such CRD" $group $plural) }}
{{- end }}
{{- end }}
{{- end }}

{{- with $refusals }}{{ fail (printf "these values cannot work:\n  %s" (join "\n  " .)) }}{{ end }}
