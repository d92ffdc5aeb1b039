# The Service has no port of that name.
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: tailmoor}
spec:
  controller: tsunaro.io/ingress
  parameters: {apiGroup: tsunaro.io, kind: Tailnet, name: corp}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: a}
spec:
  ports: [{name: http, port: 80}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: web
  namespace: a
  annotations:
    tsunaro.io/allow-from: group:staff
spec:
  ingressClassName: tailmoor
  rules:
    - host: "web.a.ts.example.com"
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: web, port: {name: absent}}}}
