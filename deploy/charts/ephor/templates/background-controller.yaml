{{- define "ephor.background.clusterRules" }}
- apiGroups: [reports.kyverno.io]
  resources: [ephemeralreports, clusterephemeralreports]
  verbs: [list, watch, create]
{{- end }}

{{- define "ephor.background.rules" }}
# Pull Secrets, for the policies that read registries.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get]
- apiGroups: [kyverno.io]
  resources: [updaterequests]
  verbs: [get, list, watch, delete]
- apiGroups: [kyverno.io]
  resources: [updaterequests/status]
  verbs: [update]
{{- /* For its ledger. */}}
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create, update]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [kyverno-background-controller]
  verbs: [get, update, patch]
{{- end }}

{{- if .Values.backgroundController.enabled }}
{{- $c := dict "root" $ "component" "background-controller" }}
{{- include "ephor.describe" $c }}
{{- $_ := set $c "clusterRules" (include "ephor.background.clusterRules" $c | fromYamlArray) }}
{{- $_ := set $c "rules" (include "ephor.background.rules" $c | fromYamlArray) }}
{{- $_ := set $c "flags" dict }}
{{- include "ephor.controller" $c }}
{{- end }}
