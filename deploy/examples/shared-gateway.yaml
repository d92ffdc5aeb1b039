# One Gateway, and so one node, that two teams share. It needs the CRDs of Gateway API.
#
# The chart makes this class with --set gatewayClass.tailnet=corp.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: tailmoor
spec:
  controllerName: tsunaro.io/gateway
  parametersRef:
    group: tsunaro.io
    kind: Tailnet
    name: corp
---
apiVersion: v1
kind: Namespace
metadata:
  name: edge
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: shared
  namespace: edge
  annotations:
    # Required. A route can narrow this list, but cannot add to it.
    tsunaro.io/allow-from: group:staff, group:admins
spec:
  gatewayClassName: tailmoor
  listeners:
    - name: https
      protocol: HTTPS
      port: 443
      tls:
        certificateRefs:
          - name: shared-tls # a TLS Secret in `edge` that covers the routes' hosts; the demo makes its own
      allowedRoutes:
        namespaces:
          from: All
    - name: http # only for routes in `edge`, which is the default
      protocol: HTTP
      port: 80
---
# http:// gets a 301 to https://, for every host.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: redirect
  namespace: edge
spec:
  parentRefs:
    - name: shared
      sectionName: http
  rules:
    - filters:
        - type: RequestRedirect
          requestRedirect:
            scheme: https
            statusCode: 301
---
apiVersion: v1
kind: Namespace
metadata:
  name: design
---
# The Tailnet's ingressNameTemplate gives each namespace its names, so no team can take another's.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: gallery
  namespace: design
spec:
  parentRefs:
    - name: shared
      namespace: edge
      sectionName: https
  hostnames: [gallery.design.ts.example.com]
  rules:
    - backendRefs:
        - name: gallery
          port: 8080
---
apiVersion: v1
kind: Namespace
metadata:
  name: support
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: tickets
  namespace: support
spec:
  parentRefs:
    - name: shared
      namespace: edge
      sectionName: https
  hostnames: [tickets.support.ts.example.com]
  rules:
    - backendRefs:
        - name: tickets
          port: 8080
---
# One path of that host is for admins only. The Gateway admits the demo's user, who gets a 403 here.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: tickets-admin
  namespace: support
  annotations:
    tsunaro.io/allow-from: group:admins
spec:
  parentRefs:
    - name: shared
      namespace: edge
      sectionName: https
  hostnames: [tickets.support.ts.example.com]
  rules:
    - matches:
        - path:
            type: PathPrefix
            value: /admin
      backendRefs:
        - name: tickets
          port: 8080
