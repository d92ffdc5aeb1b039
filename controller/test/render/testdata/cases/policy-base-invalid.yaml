# The base policy does not parse.
apiVersion: tsunaro.io/v1alpha1
kind: Tailnet
metadata: {name: other}
spec:
  server: https://other.example.com
  apiSecretRef: {name: key}
  policy: {baseConfigMap: other, renderedConfigMap: other-rendered, mode: Apply, tagOwners: [admin@], routeApprovers: [admin@]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: other, namespace: tailnet-system}
data:
  policy: |
    {"acls": [}
