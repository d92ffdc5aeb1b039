# Modelled on Harbor's chart: several paths, and each annotation written for two controllers.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: harbor-ingress
  namespace: harbor
  annotations:
    tsunaro.io/allow-from: group:staff
    ingress.kubernetes.io/proxy-body-size: "0"
    ingress.kubernetes.io/ssl-redirect: "true"
    nginx.ingress.kubernetes.io/proxy-body-size: "0"
    nginx.ingress.kubernetes.io/ssl-redirect: "true"
spec:
  ingressClassName: tailmoor
  tls:
    - {hosts: [harbor.ts.example.com], secretName: harbor-ingress}
  rules:
    - host: harbor.ts.example.com
      http:
        paths:
          - {path: /api/, pathType: Prefix, backend: {service: {name: harbor-core, port: {number: 80}}}}
          - {path: /service/, pathType: Prefix, backend: {service: {name: harbor-core, port: {number: 80}}}}
          - {path: /v2/, pathType: Prefix, backend: {service: {name: harbor-core, port: {number: 80}}}}
          - {path: /c/, pathType: Prefix, backend: {service: {name: harbor-core, port: {number: 80}}}}
          - {path: /, pathType: Prefix, backend: {service: {name: harbor-portal, port: {number: 80}}}}
---
apiVersion: v1
kind: Service
metadata: {name: harbor-core, namespace: harbor}
spec:
  selector: {app: harbor-core}
  ports:
    - {name: http-web, port: 80, targetPort: 8080}
---
apiVersion: v1
kind: Service
metadata: {name: harbor-portal, namespace: harbor}
spec:
  selector: {app: harbor-portal}
  ports:
    - {port: 80, targetPort: 8080}
