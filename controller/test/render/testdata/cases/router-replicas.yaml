# Each replica has its own workload.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetGateway
metadata: {name: edge}
spec:
  tailnetRef: {name: corp}
  suspend: false
  hostname: edge
  tags: [tag:router]
  replicas: 2
  routes: {lan: [10.1.0.0/24]}
  dns:
    zone: ts.example.com
    address: 192.0.2.53
    allowFrom: [group:staff]
