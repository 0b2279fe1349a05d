apiVersion: v2
name: volcano-py
description: A Kubernetes gang scheduler for AI clusters that speaks Volcano's API
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
