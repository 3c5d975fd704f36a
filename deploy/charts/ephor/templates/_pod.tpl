{{/* The parts of a Pod. Each takes a controller, as `ephor.describe` leaves it. */}}

{{- define "ephor.pod" -}}
{{- $values := .values }}
{{- $global := .root.Values.global }}
{{- $pullSecrets := $values.imagePullSecrets | default $global.imagePullSecrets | default list }}
{{- range concat (keys .root.Values.imagePullSecrets | sortAlpha) .root.Values.existingImagePullSecrets }}
{{- $pullSecrets = append $pullSecrets (dict "name" .) }}
{{- end }}
{{- $volumes := $values.extraVolumes | default list }}
{{- $own := include "ephor.ownVolumes" . | fromYaml }}
{{- range $name, $volume := $own }}{{ $volumes = append $volumes (set $volume.source "name" $name) }}{{ end -}}
serviceAccountName: {{ .account }}
automountServiceAccountToken: {{ not (hasKey $own "ephor-token") }}
{{ include "ephor.fields" (merge (pick $values "hostNetwork" "dnsPolicy" "dnsConfig" "topologySpreadConstraints") (dict
  "imagePullSecrets" (uniq $pullSecrets)
  "priorityClassName" ($values.priorityClassName | default $global.priorityClassName)
  "nodeSelector" ($values.nodeSelector | default $global.nodeSelector)
  "tolerations" ($values.tolerations | default $global.tolerations)
  "affinity" (include "ephor.affinity" . | fromYaml)
  "securityContext" $values.podSecurityContext
  "initContainers" $values.extraInitContainers
  "volumes" $volumes
)) }}
{{- end }}

{{/* The volumes that values ask for, by name: each with its `source` and its `mount`. */}}
{{- define "ephor.ownVolumes" -}}
{{- $account := (.values.rbac).serviceAccount | default .values.serviceAccount | default dict }}
{{- if not (dig "automountServiceAccountToken" true $account) }}
ephor-token:
  mount: {mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
  source:
    projected:
      sources:
        - serviceAccountToken:
            path: token
            {{- include "ephor.fields" $account.projectedServiceAccountToken | nindent 12 }}
        - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
        - downwardAPI: {items: [{path: namespace, fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}]}
{{- end }}
{{- /* Without an audience it would be a token for the API server. The uninstall Job has no `features`, and calls nothing. */}}
{{- if and .features (.root.Values.apiCallToken).audience }}
apicall-token:
  mount: {mountPath: /var/run/secrets/kyverno/apicall, readOnly: true}
  source:
    projected:
      sources:
        - serviceAccountToken:
            path: token
            {{- include "ephor.fields" .root.Values.apiCallToken | nindent 12 }}
{{- end }}
{{- if (.roots).data }}
ca-certificates:
  mount: {mountPath: /etc/ssl/certs/ca-certificates.crt, subPath: ca-certificates.crt, readOnly: true}
  source: {configMap: {name: {{ .name }}-ca-certificates}}
{{- else if (.roots).volume }}
ca-certificates:
  mount: {mountPath: /etc/ssl/certs/ca-certificates.crt, readOnly: true}
  source: {{ toJson .roots.volume }}
{{- end }}
{{- end }}

{{- define "ephor.affinity" -}}
{{- $apart := deepCopy (.values.podAntiAffinity | default dict) }}
{{- $preferred := "preferredDuringSchedulingIgnoredDuringExecution" }}
{{- with .values.antiAffinity }}
{{- if not .enabled }}
{{- $apart = dict }}
{{- else if not (hasKey $apart $preferred) }}
{{- $peers := dict "key" "app.kubernetes.io/component" "operator" "In" "values" (list $.component) }}
{{- $term := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchExpressions" (list $peers)) }}
{{- $_ := set $apart $preferred (list (dict "weight" 1 "podAffinityTerm" $term)) }}
{{- end }}
{{- end }}
{{- tpl (include "ephor.fields" (set (pick .values "nodeAffinity" "podAffinity") "podAntiAffinity" $apart)) .root }}
{{- end }}

{{- define "ephor.container" -}}
{{- $image := .container.image }}
{{- $registry := $image.registry | default .root.Values.global.image.registry | default $image.defaultRegistry }}
{{- /* A copy of Kyverno's values names its images, which have no tag of this chart. */}}
{{- $isKyvernos := has $image.repository (list "kyverno/kyverno" (printf "kyverno/%s" .component)) }}
{{- $repository := $isKyvernos | ternary (printf "ephor/ephor-%s" (trimSuffix "-controller" .component)) $image.repository }}
{{- $path := list $registry $repository | compact | join "/" }}
{{- $mounts := .values.extraVolumeMounts | default list }}
{{- range $name, $volume := include "ephor.ownVolumes" . | fromYaml }}{{ $mounts = append $mounts (set $volume.mount "name" $name) }}{{ end -}}
image: {{ printf "%s:%v" $path ($image.tag | default .root.Chart.AppVersion) | quote }}
{{ include "ephor.fields" (merge (pick .container "resources" "securityContext" "lifecycle") (dict
  "imagePullPolicy" $image.pullPolicy
  "volumeMounts" $mounts
)) }}
env:
  - name: KYVERNO_NAMESPACE
    valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
  - name: KYVERNO_POD_NAME
    valueFrom: {fieldRef: {fieldPath: metadata.name}}
  {{- range $name, $value := merge (dict
    "KYVERNO_DEPLOYMENT" .name
    "KYVERNO_SERVICEACCOUNT_NAME" .account
    "INIT_CONFIG" (include "ephor.configName" .root)
    "METRICS_CONFIG" (include "ephor.metricsConfigName" .root)
  ) .env }}
  - {name: {{ $name }}, value: {{ quote $value }}}
  {{- end }}
  {{- with concat (.root.Values.global.extraEnvVars | default list) (.container.extraEnvVars | default list) }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* The flags of every controller, its own, and last the user's, which win. */}}
{{- define "ephor.args" -}}
{{- $features := .features }}
{{- $flags := dict
  "loggingFormat" $features.logging.format
  "v" $features.logging.verbosity
  "resyncPeriod" (.values.resyncPeriod | default .root.Values.global.resyncPeriod)
  "crdWatcher" .watchesCrds
  "disableMetrics" .values.metering.disabled
  "metricsPort" .values.metering.port
  "maxAPICallResponseLength" $features.globalContext.maxApiCallResponseLength
  "apiCallTimeout" $features.globalContext.apiCallTimeout
  "maxGlobalContextEntries" $features.globalContext.maxGlobalContextEntries
  "enableConfigMapCaching" $features.configMapCaching.enabled
  "enableDeferredLoading" $features.deferredLoading.enabled
  "enablePolicyException" $features.policyExceptions.enabled
  "exceptionNamespace" $features.policyExceptions.namespace
}}
{{- if not .onlyDeletes }}
{{- $_ := set $flags "omitEvents" (join "," $features.omitEvents.eventTypes) }}
{{- $_ := set $flags "admissionReports" $features.admissionReports.enabled }}
{{- $_ := set $flags "allowedResults" (include "ephor.chosen" $features.reporting.allowedResults) }}
{{- $_ := set $flags "allowInsecureRegistry" $features.registryClient.allowInsecure }}
{{- $_ := set $flags "registryCredentialHelpers" (join "," $features.registryClient.credentialHelpers) }}
{{- $_ := set $flags "imagePullSecrets" (concat (keys .root.Values.imagePullSecrets | sortAlpha) .root.Values.existingImagePullSecrets | uniq | join ",") }}
{{- with $features.tuf }}
{{- if .enabled }}{{ $_ := merge $flags (dict "enableTuf" true "tufMirror" .mirror "tufRoot" .root "tufRootRaw" .rootRaw) }}{{ end }}
{{- end }}
{{- /* An empty list means "report nothing", so it is passed too. */ -}}
- {{ printf "--enableReporting=%s" (include "ephor.chosen" (omit $features.reporting "allowedResults")) | quote }}
{{- end }}
{{- range list $flags .flags (mergeOverwrite dict (.values.extraArgs | default dict) (.container.extraArgs | default dict)) }}
{{- range $name, $value := . }}
{{- /* Helm reads numbers as floats, and would print a large one with an exponent. */}}
{{- $text := kindIs "float64" $value | ternary (toJson $value) (toString $value) }}
{{- if and $text (not (kindIs "invalid" $value)) }}
- {{ printf "--%s=%s" $name $text | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* The keys of a dict whose values are true, with commas between. */}}
{{- define "ephor.chosen" -}}
{{- $chosen := list }}
{{- range $key, $on := . }}{{ if $on }}{{ $chosen = append $chosen $key }}{{ end }}{{ end }}
{{- join "," $chosen }}
{{- end }}
