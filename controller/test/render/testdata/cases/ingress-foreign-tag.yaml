# A tenant asks for a tag of the base policy.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata: {name: shop, namespace: a}
spec:
  tailnetRef: {name: corp}
  allowFrom: ["group:staff"]
  tag: tag:ci
  exposes:
    - {name: db, port: 5432, backend: {service: db, port: 5432}}
