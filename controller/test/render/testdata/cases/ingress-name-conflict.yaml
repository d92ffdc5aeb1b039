# A dnsLabel gives the name of another ingress.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata: {name: shop, namespace: a}
spec:
  tailnetRef: {name: corp}
  allowFrom: ["group:staff"]
  exposes:
    - {name: web, mode: http, port: 443, backend: {service: web, port: 80}}
---
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata: {name: cart, namespace: a}
spec:
  tailnetRef: {name: corp}
  allowFrom: ["group:staff"]
  exposes:
    - {name: web, mode: http, port: 443, dnsLabel: shop, backend: {service: web, port: 80}}
