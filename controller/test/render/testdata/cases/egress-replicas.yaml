# Two replicas share the Service of a target.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetSite
metadata: {name: dc}
spec:
  tailnetRef: {name: corp}
  owner: netops
  prefixes: [203.0.113.0/24]
---
apiVersion: tsunaro.io/v1alpha1
kind: TailnetEgress
metadata: {name: out, namespace: tailnet-system}
spec:
  tailnetRef: {name: corp}
  consumerNamespaces: [a]
  replicas: 2
  targets:
    - {name: db, address: 203.0.113.10, port: 5432}
