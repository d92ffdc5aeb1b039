# The manifests in charts/ are rendered after base.yaml and this one.
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: tailmoor}
spec:
  controller: tsunaro.io/ingress
  parameters: {apiGroup: tsunaro.io, kind: Tailnet, name: corp}
