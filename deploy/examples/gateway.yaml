# A subnet router with a DNS server inside, in one container with no privileges.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetGateway
metadata:
  name: gateway
spec:
  tailnetRef:
    name: corp
  # A gateway starts out suspended, so that it can be reviewed before anything is created.
  suspend: false
  # hostname, tags and dns.zone are its identity, and cannot change afterwards.
  hostname: cluster-gateway
  tags: [tag:fabric]
  routes:
    lan: [198.51.100.0/24] # the site `office`
  dns:
    # It answers for every ingress under this zone. Point Headscale at it, in config.yaml:
    #   dns: {nameservers: {split: {ts.example.com: [192.0.2.53]}}}
    zone: ts.example.com
    address: 192.0.2.53 # advertised and answered by the gateway itself; no load balancer needed
    allowFrom: [group:staff, tag:ci]
    staticRecords:
      - name: printer # relative to the zone
        address: 198.51.100.20
      - name: store
        target: shop.ts.example.com
