//! CEL with the Kubernetes and Kyverno libraries.
