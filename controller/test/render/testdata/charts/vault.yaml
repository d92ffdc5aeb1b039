# Modelled on Vault's chart, whose Service also has a port for TLS between its own Pods.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: vault
  namespace: vault
  annotations:
    tsunaro.io/allow-from: group:staff
spec:
  ingressClassName: tailmoor
  rules:
    - host: vault.ts.example.com
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: vault-active, port: {number: 8200}}}}
---
apiVersion: v1
kind: Service
metadata: {name: vault-active, namespace: vault}
spec:
  publishNotReadyAddresses: true
  selector: {app: vault-active}
  ports:
    - {name: http, port: 8200, targetPort: 8200}
    - {name: https-internal, port: 8201, targetPort: 8201}
