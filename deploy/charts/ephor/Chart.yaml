apiVersion: v2
name: ephor
description: A Kubernetes policy engine that replaces Kyverno in place
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
