apiVersion: v2
name: tenon
description: A node autoprovisioner and disruption controller that takes Karpenter's manifests
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
