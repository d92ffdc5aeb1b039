apiVersion: v1
kind: Namespace
metadata:
  name: tools
---
# Three hosts on one node, each with its own rules. See docs/guides/access.md and docs/guides/protocols.md.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata:
  name: wiki
  namespace: tools
spec:
  tailnetRef:
    name: corp
  # Who may connect to the node at all.
  allowFrom: [group:staff, group:admins, tag:ci]
  redirectHTTP: true # http:// gets a 308 to https://
  exposes:
    # https://wiki.tools.ts.example.com
    - name: wiki
      mode: http
      port: 443
      allowFrom: [group:staff] # tag:ci can connect, but gets a 403 from this host
      identityHeaders: true # the backends learn who calls, from Tailscale-User-Login
      backend:
        service: wiki
        port: 8080
      routes:
        - path: /search # and /search/x, but not /searches
          backend:
            service: search
            port: 8080
        - path: /feed.xml
          pathType: Exact
          backend:
            service: feed
            port: 8080

    # https://console.tools.ts.example.com. The demo's user is no admin, and gets a 403.
    - name: console
      mode: http
      port: 443
      dnsLabel: console
      allowFrom: [group:admins]
      backend:
        service: console
        port: 8080

    # gRPC at builds.tools.ts.example.com:443, for all who may connect.
    - name: builds
      mode: http
      port: 443
      dnsLabel: builds
      backend:
        service: builds
        port: 9000
        protocol: http2 # h2c; with backend.tls it is h2
