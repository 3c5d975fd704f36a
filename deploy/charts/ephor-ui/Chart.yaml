apiVersion: v2
name: ephor-ui
description: A viewer for policy reports that replaces Policy Reporter in place
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
