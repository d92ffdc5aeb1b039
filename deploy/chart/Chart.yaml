apiVersion: v2
name: tailmoor
description: Connects Kubernetes to a self-hosted Headscale tailnet
type: application
version: 0.1.0
appVersion: dev
kubeVersion: ">=1.31.0-0"
keywords: [headscale, tailnet, ingress, egress, wireguard]
annotations:
  artifacthub.io/license: Apache-2.0
