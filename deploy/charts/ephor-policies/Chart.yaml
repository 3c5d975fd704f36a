apiVersion: v2
name: ephor-policies
description: Kubernetes' Pod Security Standards, as policies for Ephor
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
