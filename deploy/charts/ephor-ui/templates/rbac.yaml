{{- $name := include "viewer.fullname" . }}
{{- with .Values.serviceAccount }}
{{- if .create }}
apiVersion: v1
kind: ServiceAccount
{{- $metadata := include "viewer.metadata" (list $ "" .) | fromYaml }}
metadata: {{- set $metadata "name" (include "viewer.account" $) | toYaml | nindent 2 }}
{{- end }}
{{- end }}
{{- if .Values.rbac.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "viewer.metadata" (list . "" (dict "isClusterWide" true)) }}
rules:
  {{- range $group, $resources := dict
    "wgpolicyk8s.io" "policyreports clusterpolicyreports"
    "openreports.io" "reports clusterreports"
    "kyverno.io" "clusterpolicies policies policyexceptions"
    "policies.kyverno.io" "validatingpolicies namespacedvalidatingpolicies imagevalidatingpolicies namespacedimagevalidatingpolicies mutatingpolicies namespacedmutatingpolicies generatingpolicies namespacedgeneratingpolicies policyexceptions"
    "admissionregistration.k8s.io" "validatingadmissionpolicies validatingadmissionpolicybindings"
    "" "namespaces events pods"
    "apps" "replicasets"
    "batch" "jobs"
  }}
  - apiGroups: [{{ quote $group }}]
    resources: {{ splitList " " $resources | toJson }}
    verbs: [list, watch]
  {{- end }}
  {{- if .Values.ui.proxy.enabled }}
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- end }}
---
{{- $secrets := list (printf "%s-config" $name) (include "viewer.login" .) }}
{{- range include "viewer.destinations" . | fromJsonArray }}{{ $secrets = append $secrets .secretRef }}{{ end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "viewer.metadata" (list . "" dict) }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: {{ compact $secrets | uniq | toJson }}
    verbs: [get]
  {{- if include "viewer.elects" . }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
  {{- end }}
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- include "viewer.metadata" (list $ "" (dict "isClusterWide" (eq $kind "ClusterRole"))) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "viewer.account" $ }}, namespace: {{ include "viewer.namespace" $ }}}
{{- end }}
{{- end }}
