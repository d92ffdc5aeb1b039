# The backend is in another namespace.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata: {name: shop, namespace: a}
spec:
  tailnetRef: {name: corp}
  allowFrom: ["group:staff"]
  exposes:
    - {name: db, port: 5432, backend: {service: db, namespace: b, port: 5432}}
