http:
  routers:
    proxy:
      rule: PathPrefix(`/`)
      service: origin
      tls: {}
  services:
    origin:
      loadBalancer:
        servers:
          - url: http://{{.Origin}}
tls:
  certificates:
    - certFile: {{.Pair}}
      keyFile: {{.Pair}}
