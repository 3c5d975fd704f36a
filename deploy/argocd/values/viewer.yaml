# Public values. The private file comes after this one, and must set image.registry.
ui:
  enabled: true
plugin:
  kyverno:
    enabled: true
