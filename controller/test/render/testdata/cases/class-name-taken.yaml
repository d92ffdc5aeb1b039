# A TailnetIngress has the name of the Ingress.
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
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata: {name: web, namespace: a}
spec:
  tailnetRef: {name: corp}
  allowFrom: ["group:staff"]
  exposes:
    - {name: db, port: 5432, backend: {service: db, port: 5432}}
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
          - {path: /, pathType: Prefix, backend: {service: {name: web, port: {name: http}}}}
