# A field is misspelled.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata: {name: shop, namespace: a}
spec:
  tailnetRef: {name: corp}
  allowFrom: ["group:staff"]
  replica: 2
  exposes:
    - {name: db, port: 5432, backend: {service: db, port: 5432}}
