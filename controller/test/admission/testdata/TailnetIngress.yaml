apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata: {name: shop, namespace: default}
spec:
  tailnetRef: {name: corp}
  tag: tag:shop
  hostname: shop
  allowFrom: [group:dev]
  image: agent:1.2
  resources:
    limits: {memory: 128Mi}
    requests: {cpu: 10m}
  tls: {secretName: shop-tls}
  exposes:
    - name: api
      port: 443
      mode: http
      dnsLabel: api
      hosts: ["*.example.com"]
      alias: true
      timeouts: {request: 1m, backendRequest: 5s}
      allowFrom: [group:ops]
      identityHeaders: true
      routes:
        - path: /v2
          pathType: Prefix
          backend:
            service: api-v2
            namespace: shared
            port: 8443
            protocol: http2
            tls:
              serverName: api-v2.shared.svc
              caConfigMapRef: {name: ca, key: ca.crt}
      backend:
        protocol: http2
        service: api
        namespace: shared
        port: 8443
        tls:
          serverName: api.shared.svc
          caConfigMapRef: {name: ca, key: ca.crt}
    - {name: web, port: 443, mode: http, backend: {service: web, port: 80}}
    - {name: db, port: 5432, backend: {service: db, port: 5432}}
