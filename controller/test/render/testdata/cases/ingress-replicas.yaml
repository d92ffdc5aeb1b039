# Each replica has its own hostname and envelope.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata: {name: shop, namespace: a}
spec:
  tailnetRef: {name: corp}
  allowFrom: ["group:staff"]
  replicas: 2
  exposes:
    - {name: db, port: 5432, backend: {service: db, port: 5432}}
