apiVersion: v1
kind: Namespace
metadata:
  name: tailnet-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
