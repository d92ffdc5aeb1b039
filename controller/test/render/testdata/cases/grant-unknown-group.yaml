# The base policy has no such group.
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
kind: TailnetGrant
metadata: {name: audit}
spec:
  tailnetRef: {name: corp}
  sources: [group:absent]
  target: {tag: "tag:ingress-a.shop"}
  ports: [22]
  expiresAt: "2099-01-01T00:00:00Z"
