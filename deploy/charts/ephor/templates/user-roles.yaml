{{- $policies := list "policyexceptions" }}
{{- range list "validating" "mutating" "generating" "deleting" "imagevalidating" }}
{{- $policies = concat $policies (list (printf "%spolicies" .) (printf "namespaced%spolicies" .)) }}
{{- end }}
{{- $subjects := dict
  "policies" (dict
    "kyverno.io" (list "cleanuppolicies" "clustercleanuppolicies" "policies" "clusterpolicies")
    "policies.kyverno.io" (sortAlpha $policies))
  "policyreports" (dict "wgpolicyk8s.io" (list "policyreports" "clusterpolicyreports"))
  "reports" (dict "reports.kyverno.io" (list "ephemeralreports" "clusterephemeralreports"))
  "updaterequests" (dict "kyverno.io" (list "updaterequests"))
}}
{{- $verbs := dict "admin" "create, delete, get, list, patch, update, watch" "view" "get, list, watch" }}
{{- if .Values.admissionController.rbac.create }}
{{- range $role, $allowed := $verbs }}
{{- range $subject, $groups := $subjects }}
{{- $name := printf "%s:rbac:%s:%s" (include "ephor.fullname" $) $role $subject }}
{{- include "ephor.clusterRole" (list (dict "root" $ "component" "rbac") $name) }}
    {{- if get $.Values.rbac.roles.aggregate $role }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
    {{- end }}
rules:
  {{- range $group, $resources := $groups }}
  - apiGroups: [{{ $group }}]
    resources: {{ toJson $resources }}
    verbs: [{{ $allowed }}]
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
