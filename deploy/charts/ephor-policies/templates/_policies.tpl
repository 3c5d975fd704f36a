{{/*
The two forms of a policy's spec. Each takes `values`, `name`, `rules` and `action`. Fields that the CRDs default are
written out, so that a GitOps tool finds no difference.
*/}}

{{/* The variables that these rules use. `holders` are the Pod and its containers, which each have a securityContext. */}}
{{- define "ephor-policies.variables" }}
{{- $text := toJson . }}
{{- if regexMatch "variables.(containers|holders)" $text }}
- name: containers
  expression: object.spec.containers + object.spec.?initContainers.orValue([]) + object.spec.?ephemeralContainers.orValue([])
{{- end }}
{{- if contains "variables.holders" $text }}
- name: holders
  expression: "[dyn(object.spec)] + variables.containers"
{{- end }}
{{- if contains "variables.windows" $text }}
- name: windows
  expression: object.spec.?os.?name.orValue('') == 'windows'
{{- end }}
{{- end }}

{{- define "ephor-policies.ValidatingPolicy" }}
{{- $values := .values }}
{{- $exclude := get $values.vpolExcludeByPolicy .name | default $values.vpolExclude }}
validationActions: [{{ eq .action "Enforce" | ternary "Deny" "Audit" }}]
failurePolicy: {{ $values.failurePolicy }}
evaluation:
  admission: {enabled: true}
  background: {enabled: {{ $values.background }}}
{{- with $values.autogenControllers }}
{{- $plurals := list }}
{{- range without (splitList "," (nospace .)) "none" }}{{ $plurals = append $plurals (printf "%ss" (lower .)) }}{{ end }}
autogen: {podControllers: {controllers: {{ toJson $plurals }}}}
{{- end }}
matchConstraints:
  resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}
  {{- with $exclude.excludeResourceRules }}
  excludeResourceRules: {{ toJson . }}
  {{- end }}
{{- with concat (include "ephor-policies.exclusions" $exclude | fromYamlArray) ($exclude.matchConditions | default list) }}
matchConditions: {{ toJson . }}
{{- end }}
{{- with include "ephor-policies.variables" .rules }}
variables: {{- . }}
{{- end }}
validations:
  {{- range .rules }}
  - {{ toJson . }}
  {{- end }}
{{- with merge dict (get $values.auditAnnotationsByPolicy .name | default dict) $values.auditAnnotations }}
auditAnnotations:
  {{- range $key, $expression := . }}
  - {{ dict "key" $key "valueExpression" $expression | toJson }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "ephor-policies.exclusions" }}
{{- with .excludeNamespaces }}
- name: exclude-namespaces
  expression: {{ printf "!(request.namespace in %s)" (toJson .) | quote }}
{{- end }}
{{- with .excludeSubjects }}
{{- $users := list }}
{{- $groups := list }}
{{- range . }}
{{- if eq .kind "Group" }}{{ $groups = append $groups .name }}
{{- else if eq .kind "User" }}{{ $users = append $users .name }}
{{- else }}
{{- $namespace := required (printf "excludeSubjects: the ServiceAccount %s needs a namespace" .name) .namespace }}
{{- $users = append $users (printf "system:serviceaccount:%s:%s" $namespace .name) }}
{{- end }}
{{- end }}
{{- $terms := list }}
{{- with $users }}{{ $terms = append $terms (printf "!(request.userInfo.?username.orValue('') in %s)" (toJson .)) }}{{ end }}
{{- with $groups }}{{ $terms = append $terms (printf "!request.userInfo.?groups.orValue([]).exists(group, group in %s)" (toJson .)) }}{{ end }}
- name: exclude-subjects
  expression: {{ join " && " $terms | quote }}
{{- end }}
{{- end }}

{{- define "ephor-policies.ClusterPolicy" }}
{{- $values := .values }}
{{- $overrides := $values.validationFailureActionOverrides }}
admission: true
background: {{ $values.background }}
emitWarning: false
validationFailureAction: {{ .action }}
webhookConfiguration: {failurePolicy: {{ $values.failurePolicy }}}
rules:
  {{- range $rule, $check := .rules }}
  - name: {{ $rule }}
    match:
      any: [{resources: {kinds: [Pod], operations: [CREATE, UPDATE]}}]
    {{- range $field, $choices := dict "exclude" $values.policyExclude "preconditions" $values.policyPreconditions }}
    {{- with get $choices $rule | default (get $choices $.name) }}
    {{ $field }}: {{ toJson . }}
    {{- end }}
    {{- end }}
    skipBackgroundRequests: {{ ne (toString $values.skipBackgroundRequests) "false" }}
    validate:
      failureAction: {{ $.action }}
      {{- with concat (get $overrides $.name | default list) ($overrides.all | default list) }}
      failureActionOverrides: {{ toJson . }}
      {{- end }}
      allowExistingViolations: {{ $values.validationAllowExistingViolations }}
      cel:
        generate: false
        {{- with include "ephor-policies.variables" $check }}
        variables: {{- indent 10 . }}
        {{- end }}
        expressions: [{{ toJson $check }}]
  {{- end }}
{{- end }}
