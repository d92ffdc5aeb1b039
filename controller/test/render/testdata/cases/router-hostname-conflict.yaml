# Two routers ask for one hostname.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetGateway
metadata: {name: one}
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
---
apiVersion: tsunaro.io/v1alpha1
kind: TailnetGateway
metadata: {name: two}
spec:
  tailnetRef: {name: corp}
  suspend: false
  hostname: edge
  tags: [tag:two]
  routes: {lan: [10.3.0.0/24]}
  dns:
    zone: ts.example.com
    address: 192.0.2.54
    allowFrom: [group:staff]
