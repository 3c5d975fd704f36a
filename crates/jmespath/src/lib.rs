//! JMESPath in Kyverno's dialect, and templates.
