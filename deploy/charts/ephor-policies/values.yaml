# Values have the names and meanings of the kyverno-policies chart. The policies are in files/policies.yaml.

# `ValidatingPolicy` or `ClusterPolicy`.
policyType: ValidatingPolicy
# `baseline`, `restricted`, `custom` for those in `podSecurityPolicies`, or `privileged` for none.
podSecurityStandard: baseline
podSecurityPolicies: []
# More policies, by name.
includeRestrictedPolicies: []
includeOtherPolicies: []
# Whole manifests of your own, which may hold templates.
customPolicies: []

# `Audit` or `Enforce`. Each `…ByPolicy` is a map from a policy's name to its own value.
validationFailureAction: Audit
validationFailureActionByPolicy: {}
failurePolicy: Fail
# Whether objects that already exist are scanned.
background: true
# The kinds whose Pod templates are checked, such as `Deployment,Job`, or `none`. Empty means all.
autogenControllers: ""

podSecuritySeverity: medium
podSecuritySeverityByPolicy: {}
customLabels: {}
customAnnotations: {}
customAnnotationsByPolicy: {}
# The label `app.kubernetes.io/name`.
nameOverride: ~
# Recorded in the annotations `kyverno.io/kyverno-version` and `kyverno.io/kubernetes-version`, if set.
kyvernoVersion: autodetect
kubeVersionOverride: ~

# For ValidatingPolicies only.
# What is not checked: `excludeNamespaces`, `excludeSubjects`, `excludeResourceRules` and `matchConditions`.
vpolExclude: {}
vpolExcludeByPolicy: {}
# CEL expressions by key, whose values go into the results.
auditAnnotations: {}
auditAnnotationsByPolicy: {}

# For ClusterPolicies only.
# `Policy` confines them to the release's namespace.
policyKind: ClusterPolicy
# An `exclude` block, or `preconditions`, by the name of a policy or of a rule.
policyExclude: {}
policyPreconditions: {}
# Lists of `{action, namespaces}`, under `all` or a policy's name.
validationFailureActionOverrides:
  all: []
validationAllowExistingViolations: true
skipBackgroundRequests: ~
