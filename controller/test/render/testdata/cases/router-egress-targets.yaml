# A router advertises the target of an egress.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetGateway
metadata: {name: edge}
spec:
  tailnetRef: {name: corp}
  suspend: false
  hostname: edge
  tags: [tag:router]
  routes: {lan: [10.1.0.0/24], advertiseEgressTargets: true}
  dns:
    zone: ts.example.com
    address: 192.0.2.53
    allowFrom: [group:staff]
---
apiVersion: tsunaro.io/v1alpha1
kind: TailnetEgress
metadata: {name: out, namespace: tailnet-system}
spec:
  tailnetRef: {name: corp}
  consumerNamespaces: [a]
  targets:
    - {name: db, address: 203.0.113.10, port: 5432}
