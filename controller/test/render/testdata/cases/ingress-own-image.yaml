# An ingress sets its own image.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata: {name: shop, namespace: a}
spec:
  tailnetRef: {name: corp}
  allowFrom: ["group:staff"]
  image: example.com/agent:1
  exposes:
    - {name: db, port: 5432, backend: {service: db, port: 5432}}
