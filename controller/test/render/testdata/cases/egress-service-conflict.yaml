# Two egresses have a target of one name.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetEgress
metadata: {name: one, namespace: tailnet-system}
spec:
  tailnetRef: {name: corp}
  consumerNamespaces: [a]
  targets:
    - {name: db, address: 203.0.113.10, port: 5432}
---
apiVersion: tsunaro.io/v1alpha1
kind: TailnetEgress
metadata: {name: two, namespace: tailnet-system}
spec:
  tailnetRef: {name: corp}
  consumerNamespaces: [a]
  targets:
    - {name: db, address: 203.0.113.10, port: 5432}
