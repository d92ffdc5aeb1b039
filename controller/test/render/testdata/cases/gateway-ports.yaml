# TLS, TCP and UDP, a ListenerSet, a conflict, and a backend in another namespace.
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
  allowedListeners: {namespaces: {from: All}}
  listeners:
    - {name: tls, port: 443, protocol: TLS, tls: {mode: Passthrough}, allowedRoutes: {namespaces: {from: All}}}
    - {name: dns, port: 53, protocol: UDP}
    - {name: idle, port: 53, protocol: TCP}
---
apiVersion: gateway.networking.k8s.io/v1
kind: ListenerSet
metadata: {name: db, namespace: shop}
spec:
  parentRef: {name: shared, namespace: infra}
  listeners: [{name: db, port: 5432, protocol: TCP}, {name: clash, port: 443, protocol: TCP}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: TCPRoute
metadata: {name: db, namespace: shop}
spec:
  parentRefs: [{kind: ListenerSet, name: db, sectionName: db}]
  rules: [{backendRefs: [{name: db, port: 5432}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: TLSRoute
metadata: {name: vault, namespace: bank}
spec:
  parentRefs: [{name: shared, namespace: infra}]
  hostnames: [vault.bank.ts.example.com]
  rules: [{backendRefs: [{name: vault, port: 8200}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: UDPRoute
metadata: {name: dns, namespace: infra}
spec:
  parentRefs: [{name: shared, namespace: infra}]
  rules: [{backendRefs: [{name: dns, namespace: bank, port: 53}]}]
---
apiVersion: gateway.networking.k8s.io/v1beta1
kind: ReferenceGrant
metadata: {name: dns, namespace: bank}
spec:
  from: [{group: gateway.networking.k8s.io, kind: UDPRoute, namespace: infra}]
  to: [{group: "", kind: Service, name: dns}]
