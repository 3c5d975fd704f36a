{{- $values := .Values }}
{{- $policies := .Files.Get "files/policies.yaml" | fromYaml }}
{{- $isClassic := eq $values.policyType "ClusterPolicy" }}

{{- /* An exclusion that is dropped in silence would deny what its author meant to allow. */}}
{{- $overrides := values $values.validationFailureActionOverrides | compact }}
{{- $classicOnly := merge (pick $values "policyExclude" "policyPreconditions") (dict
  "validationFailureActionOverrides" $overrides
  "policyKind" (ne $values.policyKind "ClusterPolicy")
  "skipBackgroundRequests" $values.skipBackgroundRequests
) }}
{{- $celOnly := pick $values "vpolExclude" "vpolExcludeByPolicy" "auditAnnotations" "auditAnnotationsByPolicy" }}
{{- range $key, $value := ternary $celOnly $classicOnly $isClassic }}
{{- if $value }}{{ fail (printf "%s has no effect with policyType: %s; remove it, or change policyType" $key $values.policyType) }}{{ end }}
{{- end }}

{{- $named := concat $values.includeRestrictedPolicies $values.includeOtherPolicies }}
{{- if eq $values.podSecurityStandard "custom" }}
{{- $named = concat $named $values.podSecurityPolicies }}
{{- else if $values.podSecurityPolicies }}
{{- fail "podSecurityPolicies needs podSecurityStandard: custom" }}
{{- end }}

{{- $known := keys $policies }}
{{- $mentions := dict "the policies to include" $named }}
{{- range $key, $value := $values }}{{ if hasSuffix "ByPolicy" $key }}{{ $_ := set $mentions $key (keys $value) }}{{ end }}{{ end }}
{{- $_ := set $mentions "validationFailureActionOverrides" (without (keys $values.validationFailureActionOverrides) "all") }}
{{- range $key, $names := $mentions }}
{{- range $names }}{{ if not (has . $known) }}{{ fail (printf "%s: there is no policy %q" $key .) }}{{ end }}{{ end }}
{{- end }}
{{- range $policies }}{{ $known = concat $known (keys .rules) }}{{ end }}
{{- range $key, $choices := pick $values "policyExclude" "policyPreconditions" }}
{{- range keys $choices }}{{ if not (has . $known) }}{{ fail (printf "%s: there is no policy or rule %q" $key .) }}{{ end }}{{ end }}
{{- end }}

{{- $levels := get (dict "baseline" (list "baseline") "restricted" (list "baseline" "restricted")) $values.podSecurityStandard }}
{{- range $name, $policy := $policies }}
{{- if or (has $policy.level ($levels | default list)) (has $name $named) }}
{{- $annotations := dict
  "policies.kyverno.io/category" (eq $policy.level "other" | ternary "Sample" (printf "Pod Security Standards (%s)" (title $policy.level)))
  "policies.kyverno.io/severity" (get $values.podSecuritySeverityByPolicy $name | default $values.podSecuritySeverity)
  "policies.kyverno.io/subject" "Pod"
  "kyverno.io/kyverno-version" (ne $values.kyvernoVersion "autodetect" | ternary $values.kyvernoVersion "")
  "kyverno.io/kubernetes-version" $values.kubeVersionOverride
  "pod-policies.kyverno.io/autogen-controllers" (and $isClassic (nospace $values.autogenControllers))
}}
{{- $labels := dict
  "app.kubernetes.io/component" "kyverno"
  "app.kubernetes.io/instance" $.Release.Name
  "app.kubernetes.io/managed-by" $.Release.Service
  "app.kubernetes.io/name" ($values.nameOverride | default "kyverno-policies")
  "app.kubernetes.io/part-of" ($values.nameOverride | default "kyverno-policies")
  "helm.sh/chart" (printf "%s-%s" $.Chart.Name $.Chart.Version | replace "+" "_")
}}
{{- $action := get $values.validationFailureActionByPolicy $name | default $values.validationFailureAction | title }}
---
apiVersion: {{ $isClassic | ternary "kyverno.io/v1" "policies.kyverno.io/v1beta1" }}
kind: {{ $isClassic | ternary $values.policyKind "ValidatingPolicy" }}
metadata:
  name: {{ $name }}
  {{- if eq $values.policyKind "Policy" }}
  namespace: {{ quote $.Release.Namespace }}
  {{- end }}
  labels: {{- merge $labels $values.customLabels | toYaml | nindent 4 }}
  annotations:
    {{- range $key, $text := merge dict (get $values.customAnnotationsByPolicy $name | default dict) $values.customAnnotations $annotations }}
    {{- with $text }}
    {{ $key }}: {{ quote . }}
    {{- end }}
    {{- end }}
spec:
  {{- include (printf "ephor-policies.%s" $values.policyType) (dict "values" $values "name" $name "rules" $policy.rules "action" $action) | indent 2 }}
{{- end }}
{{- end }}

{{- range $values.customPolicies }}
---
{{ tpl (kindIs "string" . | ternary . (toYaml .)) $ }}
{{- end }}
