# A class that puts its Ingresses on a Gateway. One has a list and a certificate of its own.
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
    - {name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}
    - name: https
      port: 443
      protocol: HTTPS
      tls: {certificateRefs: [{name: wildcard}]}
      allowedRoutes: {namespaces: {from: All}}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: shared
  annotations: {tsunaro.io/gateway: infra/shared}
spec: {controller: tsunaro.io/ingress}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web, namespace: shop}
spec:
  ingressClassName: shared
  defaultBackend: {service: {name: app, port: {number: 80}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: web
  namespace: bank
  annotations: {tsunaro.io/allow-from: "group:admins"}
spec:
  ingressClassName: shared
  tls: [{secretName: own}]
  defaultBackend: {service: {name: app, port: {number: 80}}}
