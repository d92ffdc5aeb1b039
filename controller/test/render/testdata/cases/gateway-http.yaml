# Matches in their precedence, each filter, weights, timeouts, gRPC and TLS to a backend.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: tailmoor
  annotations: {tsunaro.io/allow-from: "group:staff, group:admins"}
spec:
  controllerName: tsunaro.io/gateway
  parametersRef: {group: tsunaro.io, kind: Tailnet, name: corp}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: shared, namespace: infra}
spec:
  gatewayClassName: tailmoor
  listeners:
    - name: https
      port: 443
      protocol: HTTPS
      tls: {certificateRefs: [{name: wildcard}]}
      allowedRoutes: {namespaces: {from: Selector, selector: {matchLabels: {tailnet: "yes"}}}}
---
apiVersion: v1
kind: Namespace
metadata: {name: shop, labels: {tailnet: "yes"}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: web, namespace: shop}
spec:
  parentRefs: [{name: shared, namespace: infra}]
  hostnames: [web.shop.ts.example.com]
  rules:
    - backendRefs: [{name: blue, port: 80, weight: 9}, {name: green, port: 80, weight: 1}]
      timeouts: {request: 1m, backendRequest: 10s}
    - matches: [{path: {value: /api}, method: POST, headers: [{name: X-Version, value: "2"}]}]
      filters:
        - {type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /v2}}}
        - {type: RequestMirror, requestMirror: {backendRef: {name: green, port: 80}, percent: 5}}
        - {type: ResponseHeaderModifier, responseHeaderModifier: {add: [{name: Vary, value: X-Version}]}}
        - {type: CORS, cors: {allowOrigins: ["https://*.ts.example.com"]}}
      backendRefs: [{name: api, port: 443}]
    - matches: [{path: {type: Exact, value: /old}, queryParams: [{name: page, value: "1"}]}]
      filters: [{type: RequestRedirect, requestRedirect: {path: {type: ReplaceFullPath, replaceFullPath: /new}}}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata:
  name: orders
  namespace: shop
  annotations: {tsunaro.io/allow-from: "group:admins", tsunaro.io/identity-headers: "true"}
spec:
  parentRefs: [{name: shared, namespace: infra}]
  hostnames: [orders.shop.ts.example.com]
  rules:
    - matches: [{method: {service: shop.Orders}}, {method: {method: Check}}]
      backendRefs: [{name: orders, port: 9000}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata: {name: api, namespace: shop}
spec:
  targetRefs: [{group: "", kind: Service, name: api}]
  validation: {hostname: api.internal, caCertificateRefs: [{group: "", kind: ConfigMap, name: ca}]}
---
apiVersion: gateway.networking.k8s.io/v1beta1
kind: HTTPRoute
metadata: {name: unselected, namespace: bank}
spec:
  parentRefs: [{name: shared, namespace: infra}]
  rules: [{backendRefs: [{name: app, port: 80}]}]
