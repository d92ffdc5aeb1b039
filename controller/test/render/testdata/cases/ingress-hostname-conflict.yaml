# The template gives two ingresses one hostname.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata: {name: b-c, namespace: a}
spec:
  tailnetRef: {name: corp}
  allowFrom: ["group:staff"]
  exposes:
    - {name: db, port: 5432, backend: {service: db, port: 5432}}
---
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata: {name: c, namespace: a-b}
spec:
  tailnetRef: {name: corp}
  allowFrom: ["group:staff"]
  exposes:
    - {name: db, port: 5432, backend: {service: db, port: 5432}}
