version: 8
node:
  server: https://headscale.example.com
  hostname: shop
  state: {dir: state}
callers:
  - {name: staff, anyUser: true}
certificates:
  - {name: shop, certFile: shop.crt, keyFile: shop.key, hosts: [shop.example.com, "*.shop.example.com"]}
listeners:
  - {name: https, port: 443, protocol: https, certificates: [shop]}
  - {name: http, port: 80, protocol: http}
  - {name: db, port: 5432, protocol: tcp}
excludedHosts: [held.shop.example.com]
backends:
  - name: web
    address: web.shop.svc:80
    service: {namespace: shop, name: web, portName: http, port: 80}
    affinity: {cookie: route, path: /, maxAge: 48h, sameSite: Lax, secure: true}
  - name: canary
    address: canary.shop.svc:443
    tls: {serverName: canary.internal, caFile: ca.pem}
    http2: true
  - {name: postgres, address: "db.shop.svc:5432"}
routes:
  - id: to-https
    listeners: [http]
    access: {allow: [staff]}
    filters:
      redirect: {status: 308, scheme: https}
  - id: api
    target: shop
    source: {kind: Ingress, namespace: shop, name: web}
    listeners: [https]
    hosts: [shop.example.com, "*.shop.example.com"]
    match:
      path: (?i)/api(/|$)(.*)
      pathType: regex
      headers: [{name: X-Region, value: ^eu-, regex: true}]
      cookies: [{name: beta, value: always}]
    access: {allow: [staff]}
    filters:
      rewrite: {host: api.internal, path: /$2}
      requestHeaders:
        set: [{name: X-Forwarded-Prefix, value: /api}]
      maxBodyBytes: 10737418240
      cors: {allowOrigins: ["https://*.example.com"], allowMethods: [GET], allowCredentials: true, maxAge: 1h}
    timeouts: {read: 10m, send: 1m}
    backends: [{name: web, weight: 1000000}, {name: canary, weight: 5}]
  - {id: broken, listeners: [https], hosts: [shop.example.com], access: {}, status: 503}
  - {id: sql, listeners: [db], access: {allow: [staff]}, proxyProtocol: true, backends: [{name: postgres}]}
