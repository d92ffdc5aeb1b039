# An alias is the name of an ingress.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata: {name: shop, namespace: a}
spec:
  tailnetRef: {name: corp}
  allowFrom: ["group:staff"]
  exposes:
    - {name: db, port: 5432, backend: {service: db, port: 5432}}
---
apiVersion: tsunaro.io/v1alpha1
kind: TailnetEgress
metadata: {name: out, namespace: tailnet-system}
spec:
  tailnetRef: {name: corp}
  consumerNamespaces: [a]
  targets:
    - {name: db, address: 203.0.113.10, port: 5432, aliases: [shop.a.ts.example.com]}
