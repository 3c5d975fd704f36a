{{- define "ephor.reports.clusterRules" }}
- apiGroups: [wgpolicyk8s.io]
  resources: [policyreports, clusterpolicyreports]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [openreports.io]
  resources: [reports, clusterreports]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [reports.kyverno.io]
  resources: [ephemeralreports, clusterephemeralreports]
  verbs: [get, list, watch, delete]
{{- range $kind := list "validating" "mutating" }}
{{- if (get $.features (printf "%sAdmissionPolicyReports" $kind)).enabled }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [{{ $kind }}admissionpolicies, {{ $kind }}admissionpolicybindings]
  verbs: [get, list, watch]
{{- end }}
{{- end }}
{{- end }}

{{- define "ephor.reports.rules" }}
# Pull Secrets, for the policies that read registries.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [kyverno-reports-controller]
  verbs: [get, update, patch]
{{- end }}

{{- if .Values.reportsController.enabled }}
{{- $c := dict "root" $ "component" "reports-controller" }}
{{- include "ephor.describe" $c }}
{{- $_ := set $c "clusterRules" (include "ephor.reports.clusterRules" $c | fromYamlArray) }}
{{- $_ := set $c "rules" (include "ephor.reports.rules" $c | fromYamlArray) }}
{{- $_ := set $c "flags" (dict
  "aggregateReports" $c.features.aggregateReports.enabled
  "policyReports" $c.features.policyReports.enabled
  "validatingAdmissionPolicyReports" $c.features.validatingAdmissionPolicyReports.enabled
  "mutatingAdmissionPolicyReports" $c.features.mutatingAdmissionPolicyReports.enabled
  "openreportsEnabled" .Values.openreports.enabled
  "backgroundScan" $c.features.backgroundScan.enabled
  "backgroundScanWorkers" $c.features.backgroundScan.backgroundScanWorkers
  "backgroundScanInterval" $c.features.backgroundScan.backgroundScanInterval
  "skipResourceFilters" $c.features.backgroundScan.skipResourceFilters
) }}
{{- include "ephor.controller" $c }}
{{- end }}
