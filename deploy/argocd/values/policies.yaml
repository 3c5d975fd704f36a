# Public values. The private file comes after this one.
podSecurityStandard: baseline
validationFailureAction: Audit
vpolExclude:
  excludeNamespaces: [kube-system, kyverno]
