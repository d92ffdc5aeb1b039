# Modelled on Argo CD's chart. Unless server.insecure is set, it leads to a port that speaks TLS.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: argocd-server
  namespace: argocd
  annotations:
    tsunaro.io/allow-from: group:staff
spec:
  ingressClassName: tailmoor
  rules:
    - host: argocd.ts.example.com
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: argocd-server, port: {number: 443}}}}
---
apiVersion: v1
kind: Service
metadata: {name: argocd-server, namespace: argocd}
spec:
  selector: {app: argocd-server}
  ports:
    - {name: http, port: 80, targetPort: 8080}
    - {name: https, port: 443, targetPort: 8080}
