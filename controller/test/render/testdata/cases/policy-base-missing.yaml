# The ConfigMap of the base policy is absent.
apiVersion: tsunaro.io/v1alpha1
kind: Tailnet
metadata: {name: other}
spec:
  server: https://other.example.com
  apiSecretRef: {name: key}
  policy: {baseConfigMap: other, renderedConfigMap: other-rendered, mode: Apply, tagOwners: [admin@], routeApprovers: [admin@]}
