apiVersion: tsunaro.io/v1alpha1
kind: TailnetGateway
metadata: {name: edge}
spec:
  tailnetRef: {name: corp}
  suspend: false
  deletionPolicy: Delete
  hostname: edge
  tags: [tag:edge]
  stateSecretRef: {name: edge-identity}
  authKeySecretRef: {name: edge-key, key: key}
  image: agent:1.2
  replicas: 1
  routes: {lan: [192.168.1.0/24], advertiseEgressTargets: false}
  service:
    loadBalancerIP: 10.50.0.53
    tailnetLBCIDR: 10.50.0.0/24
    poolLabels: {example.com/pool: tailnet}
    loadBalancerClass: example.com/internal
  dns:
    zone: k8s.example.com
    address: 10.53.0.53
    allowFrom: [autogroup:member]
    serviceName: resolver
    serviceClusterIP: 10.96.0.53
    staticRecords:
      - {name: nas.k8s.example.com, address: 192.168.1.9}
      - {name: files.k8s.example.com, target: nas.k8s.example.com}
    wildcardAddress: 10.50.0.80
    extraZones: [{zone: office.example.com, upstreams: [192.168.1.1]}]
    aliasZones: [apps.example.com]
    image: coredns:1.12
