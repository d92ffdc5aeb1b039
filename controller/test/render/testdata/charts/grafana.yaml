# Modelled on Grafana's chart: one path, and a Service with a named target port.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: grafana
  namespace: monitoring
  annotations:
    tsunaro.io/allow-from: group:staff
spec:
  ingressClassName: tailmoor
  rules:
    - host: grafana.ts.example.com
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: grafana, port: {number: 80}}}}
---
apiVersion: v1
kind: Service
metadata: {name: grafana, namespace: monitoring}
spec:
  selector: {app: grafana}
  ports:
    - {name: service, port: 80, targetPort: grafana}
