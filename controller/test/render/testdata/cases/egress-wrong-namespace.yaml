# An egress is outside the controller's namespace.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetEgress
metadata: {name: out, namespace: a}
spec:
  tailnetRef: {name: corp}
  consumerNamespaces: [a]
  targets:
    - {name: db, address: 203.0.113.10, port: 5432}
