{{- define "ephor.cleanup.clusterRules" }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [kyverno.io]
  resources: [cleanuppolicies, clustercleanuppolicies, globalcontextentries]
  verbs: [list, watch]
- apiGroups: [kyverno.io]
  resources: [cleanuppolicies/status, clustercleanuppolicies/status]
  verbs: [update]
- apiGroups: [policies.kyverno.io]
  resources: [deletingpolicies, namespaceddeletingpolicies, policyexceptions]
  verbs: [get, list, watch]
- apiGroups: [policies.kyverno.io]
  resources: [deletingpolicies/status, namespaceddeletingpolicies/status]
  verbs: [update]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
{{- end }}

{{- define "ephor.cleanup.rules" }}
- apiGroups: [""]
  resources: [secrets]
  verbs: [create]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ .flags.caSecretName }}, {{ .flags.tlsSecretName }}]
  verbs: [get, list, watch, update, delete]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [kyverno-cleanup-controller]
  verbs: [get, update, patch]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get]
{{- end }}

{{- if .Values.cleanupController.enabled }}
{{- $c := dict "root" $ "component" "cleanup-controller" "onlyDeletes" true }}
{{- include "ephor.describe" $c }}
{{- $secrets := printf "%s.%s.svc.kyverno-tls" $c.name (include "ephor.namespace" $) }}
{{- $_ := set $c "ports" (list (dict "name" "https" "containerPort" $c.values.server.port "protocol" "TCP")) }}
{{- $_ := set $c "env" (dict "KYVERNO_SVC" $c.name) }}
{{- $_ := set $c "flags" (dict
  "caSecretName" (printf "%s-ca" $secrets)
  "tlsSecretName" (printf "%s-pair" $secrets)
  "tlsKeyAlgorithm" $c.values.tlsKeyAlgorithm
  "servicePort" $c.values.service.port
  "cleanupServerPort" $c.values.server.port
  "dumpPayload" $c.features.dumpPayload.enabled
  "protectManagedResources" $c.features.protectManagedResources.enabled
  "ttlReconciliationInterval" $c.features.ttlController.reconciliationInterval
) }}
{{- $_ := set $c "clusterRules" (include "ephor.cleanup.clusterRules" $c | fromYamlArray) }}
{{- $_ := set $c "rules" (include "ephor.cleanup.rules" $c | fromYamlArray) }}
{{- include "ephor.controller" $c }}
{{- include "ephor.service" (list $c $c.name $c.values.service (dict "name" "https" "appProtocol" "https")) }}
{{- end }}
