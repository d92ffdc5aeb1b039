# The Tailnet does not exist.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata: {name: shop, namespace: a}
spec:
  tailnetRef: {name: absent}
  allowFrom: ["group:staff"]
  exposes:
    - {name: db, port: 5432, backend: {service: db, port: 5432}}
