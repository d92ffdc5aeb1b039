# The base policy has no such group.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata: {name: shop, namespace: a}
spec:
  tailnetRef: {name: corp}
  allowFrom: ["group:absent"]
  exposes:
    - {name: db, port: 5432, backend: {service: db, port: 5432}}
