# Modelled on Keycloak's charts: the console has an Ingress of its own on the same host, for fewer people.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: keycloak
  namespace: sso
  annotations:
    tsunaro.io/allow-from: group:staff
    nginx.ingress.kubernetes.io/proxy-buffer-size: "128k"
spec:
  ingressClassName: tailmoor
  rules:
    - host: sso.ts.example.com
      http:
        paths:
          - {path: /, pathType: ImplementationSpecific, backend: {service: {name: keycloak-http, port: {name: http}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: keycloak-console
  namespace: sso
  annotations:
    tsunaro.io/allow-from: group:admins
spec:
  ingressClassName: tailmoor
  rules:
    - host: sso.ts.example.com
      http:
        paths:
          - {path: /admin/, pathType: Prefix, backend: {service: {name: keycloak-http, port: {name: http}}}}
---
apiVersion: v1
kind: Service
metadata: {name: keycloak-http, namespace: sso}
spec:
  selector: {app: keycloak-http}
  ports:
    - {name: http, port: 80, targetPort: http}
    - {name: https, port: 8443, targetPort: https}
