{{/* A controller's ServiceAccount and rights. No controller may have a right that Kyverno's lacks. */}}

{{- define "ephor.rbac" }}
{{- $rbac := .values.rbac }}
{{- $namespace := include "ephor.namespace" .root }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" .account "namespace" $namespace) }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "ephor.metadata" (list . .account $rbac.serviceAccount.annotations) | nindent 2 }}
automountServiceAccountToken: false
{{- include "ephor.clusterRole" (list . .role) }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        rbac.kyverno.io/aggregate-to-{{ .component }}: "true"
    - matchLabels: {{- include "ephor.selector" . | nindent 8 }}
{{- include "ephor.clusterRole" (list . (printf "%s:core" .role)) }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get{{ if .watchesCrds }}, list, watch{{ end }}]
  - apiGroups: [""]
    resources: [configmaps, namespaces]
    verbs: [get, list, watch]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create, patch{{ if eq .component "background-controller" }}, get, list, watch, update{{ end }}]
  {{- if not .onlyDeletes }}
  - apiGroups: [kyverno.io]
    resources: [clusterpolicies, globalcontextentries, policies, policyexceptions]
    verbs: [get, list, watch]
  - apiGroups: [policies.kyverno.io]
    resources:
      - policyexceptions
      {{- range list "validating" "mutating" "generating" "imagevalidating" }}
      - {{ . }}policies
      - namespaced{{ . }}policies
      {{- end }}
    verbs: [get, list, watch]
  {{- end }}
  {{- concat .clusterRules ($rbac.coreClusterRole.extraResources | default list) | toYaml | nindent 2 }}
{{- with $rbac.clusterRole.extraResources }}
{{- include "ephor.clusterRole" (list $ (printf "%s:additional" $.role)) }}
rules: {{- toYaml . | nindent 2 }}
{{- end }}
{{- $bindings := dict .role .role }}
{{- if and $rbac.createViewRoleBinding (not .onlyDeletes) }}{{ $_ := set $bindings (printf "%s:view" .role) $rbac.viewRoleName }}{{ end }}
{{- range $binding, $role := $bindings }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $binding }}
  labels: {{- include "ephor.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $role }}}
subjects: {{- toYaml $subjects | nindent 2 }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "ephor.metadata" (list . .role nil) | nindent 2 }}
rules: {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "ephor.metadata" (list . .role nil) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote .role }}}
subjects: {{- toYaml $subjects | nindent 2 }}
{{- end }}

{{/* Opens a ClusterRole, and ends among its labels. Takes a list: what `ephor.labels` takes, and a name. */}}
{{- define "ephor.clusterRole" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ index . 1 }}
  labels: {{- include "ephor.labels" (first .) | nindent 4 }}
{{- end }}
