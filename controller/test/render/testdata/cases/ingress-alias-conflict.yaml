# Two ingresses ask for one alias.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata: {name: shop, namespace: a}
spec:
  tailnetRef: {name: corp}
  allowFrom: ["group:staff"]
  exposes:
    - {name: web, mode: http, port: 443, alias: true, backend: {service: web, port: 80}}
---
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata: {name: shop, namespace: b}
spec:
  tailnetRef: {name: corp}
  allowFrom: ["group:staff"]
  exposes:
    - {name: web, mode: http, port: 443, alias: true, backend: {service: web, port: 80}}
