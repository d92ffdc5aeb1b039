# A source is outside the allowlist.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata: {name: shop, namespace: a}
spec:
  tailnetRef: {name: corp}
  allowFrom: ["tag:fabric"]
  exposes:
    - {name: db, port: 5432, backend: {service: db, port: 5432}}
