# A static record has the name of an ingress.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetGateway
metadata: {name: edge}
spec:
  tailnetRef: {name: corp}
  suspend: false
  hostname: edge
  tags: [tag:router]
  routes: {lan: [10.2.0.0/24]}
  dns:
    zone: ts.example.com
    address: 192.0.2.53
    allowFrom: [group:staff]
    staticRecords: [{name: shop.a, address: 10.1.0.1}]
---
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata: {name: shop, namespace: a}
spec:
  tailnetRef: {name: corp}
  allowFrom: ["group:staff"]
  exposes:
    - {name: db, port: 5432, backend: {service: db, port: 5432}}
