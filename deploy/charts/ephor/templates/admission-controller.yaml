{{- define "ephor.admission.clusterRules" }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- apiGroups: [admissionregistration.k8s.io]
  resources:
    {{- range list "validating" "mutating" }}
    - {{ . }}admissionpolicies
    - {{ . }}admissionpolicybindings
    {{- end }}
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [kyverno.io]
  resources: [clusterpolicies/status, globalcontextentries/status, policies/status]
  verbs: [get, update, patch]
- apiGroups: [policies.kyverno.io]
  resources:
    {{- range list "validating" "mutating" "generating" "imagevalidating" }}
    - {{ . }}policies/status
    - namespaced{{ . }}policies/status
    {{- end }}
  verbs: [get, update, patch]
- apiGroups: [reports.kyverno.io]
  resources: [ephemeralreports, clusterephemeralreports]
  verbs: [list, watch, create]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [rolebindings, clusterrolebindings]
  verbs: [list, watch]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
{{- end }}

{{- define "ephor.admission.rules" }}
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update, patch, delete]
- apiGroups: [kyverno.io]
  resources: [updaterequests]
  verbs: [list, watch, create, patch]
- apiGroups: [apps]
  resources: [deployments, deployments/scale]
  verbs: [get, list, watch, update, patch]
{{- end }}

{{- $c := dict "root" $ "component" "admission-controller" }}
{{- include "ephor.describe" $c }}
{{- $service := printf "%s-svc" (include "ephor.fullname" $) }}
{{- $secrets := printf "%s.%s.svc.kyverno-tls" $service (include "ephor.namespace" $) }}
{{- $_ := set $c "containerName" "kyverno" }}
{{- $_ := set $c "metricsService" (printf "%s-metrics" $service) }}
{{- $_ := set $c "ports" (list (dict "name" "https" "containerPort" $c.values.webhookServer.port "protocol" "TCP")) }}
{{- /* Or the C library keeps the peak of a flood once for each thread, and keeps large reviews after their answer. The cache holds the results of one review. */}}
{{- $allocator := "glibc.malloc.arena_max=1:glibc.malloc.mmap_threshold=262144:glibc.malloc.tcache_count=24" }}
{{- $_ := set $c "env" (dict "KYVERNO_SVC" $service "GLIBC_TUNABLES" $allocator) }}
{{- $_ := set $c "clusterRules" (include "ephor.admission.clusterRules" $c | fromYamlArray) }}
{{- $_ := set $c "rules" (include "ephor.admission.rules" $c | fromYamlArray) }}
{{- $_ := set $c "flags" (dict
  "caSecretName" (printf "%s-ca" $secrets)
  "tlsSecretName" (printf "%s-pair" $secrets)
  "tlsKeyAlgorithm" $c.values.tlsKeyAlgorithm
  "servicePort" $c.values.service.port
  "webhookServerPort" $c.values.webhookServer.port
  "autoUpdateWebhooks" $c.features.autoUpdateWebhooks.enabled
  "excludeBootstrapResources" $c.features.excludeBootstrapResources.enabled
  "forceFailurePolicyIgnore" $c.features.forceFailurePolicyIgnore.enabled
  "generateValidatingAdmissionPolicy" $c.features.generateValidatingAdmissionPolicy.enabled
  "generateMutatingAdmissionPolicy" $c.features.generateMutatingAdmissionPolicy.enabled
  "dumpPayload" $c.features.dumpPayload.enabled
  "dumpPatches" $c.features.dumpPatches.enabled
  "protectManagedResources" $c.features.protectManagedResources.enabled
  "maxAdmissionReports" $c.features.admissionReports.backPressureThreshold
) }}
{{- range $name := list "background" "reports" }}
{{- $other := dict "root" $ "component" (printf "%s-controller" $name) }}
{{- if (get $.Values (printf "%sController" $name)).enabled }}
{{- include "ephor.describe" $other }}
{{- $user := printf "system:serviceaccount:%s:%s" (include "ephor.namespace" $) $other.account }}
{{- $_ := set $c.flags (printf "%sServiceAccountName" $name) $user }}
{{- end }}
{{- end }}
{{- include "ephor.controller" $c }}
{{- include "ephor.service" (list $c $service $c.values.service (dict "name" "https" "appProtocol" "https")) }}

{{- with .Values.webhooksCleanup }}
{{- if and .enabled (not $.Values.global.templating.enabled) }}
{{- /* The last admission Pod cannot be relied on to remove the webhooks: an uninstall takes its rights away as it stops. */}}
{{- $owner := dict "root" $ "component" "hooks" }}
{{- $pod := merge (dict "imagePullSecrets" .imagePullSecrets) . (pick $c.values "imagePullSecrets") }}
{{- $container := set (pick . "resources" "securityContext") "image" $c.container.image }}
{{- $hook := set (set (pick $c "root" "component" "name" "account" "env") "values" $pod) "container" $container }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "ephor.metadata" (list $owner (printf "%s-hook-pre-delete" (include "ephor.fullname" $)) (dict
    "helm.sh/hook" "pre-delete"
    "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded"
  )) | nindent 2 }}
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {{- merge (include "ephor.labels" $owner | fromYaml) (.podLabels | default dict) | toYaml | nindent 8 }}
      {{- include "ephor.fields" (dict "annotations" .podAnnotations) | nindent 6 }}
    spec:
      restartPolicy: Never
      {{- include "ephor.pod" $hook | nindent 6 }}
      containers:
        - name: uninstall
          {{- include "ephor.container" $hook | nindent 10 }}
          args: [--uninstall, --alsoStop={{ include "ephor.name" $ }}-cleanup-controller]
{{- end }}
{{- end }}
