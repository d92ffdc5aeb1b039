# Two egresses ask for one tag.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetEgress
metadata: {name: one, namespace: tailnet-system}
spec:
  tailnetRef: {name: corp}
  consumerNamespaces: [a]
  tag: tag:out
  targets:
    - {name: db, address: 203.0.113.10, port: 5432}
---
apiVersion: tsunaro.io/v1alpha1
kind: TailnetEgress
metadata: {name: two, namespace: tailnet-system}
spec:
  tailnetRef: {name: corp}
  consumerNamespaces: [a]
  tag: tag:out
  targets:
    - {name: db2, address: 203.0.113.10, port: 5432}
