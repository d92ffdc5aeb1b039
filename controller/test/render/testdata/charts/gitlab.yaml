# Modelled on GitLab's chart: four Ingresses, each with its own certificate and ingress-nginx's annotations.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: gitlab-webservice-default
  namespace: gitlab
  annotations:
    tsunaro.io/allow-from: group:staff
    kubernetes.io/ingress.provider: "nginx"
    cert-manager.io/issuer: "gitlab-issuer"
    acme.cert-manager.io/http01-edit-in-place: "true"
    nginx.ingress.kubernetes.io/proxy-body-size: "512m"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "600"
    nginx.ingress.kubernetes.io/proxy-connect-timeout: "15"
    nginx.ingress.kubernetes.io/service-upstream: "true"
spec:
  ingressClassName: tailmoor
  tls:
    - {hosts: [gitlab.ts.example.com], secretName: gitlab-gitlab-tls}
  rules:
    - host: gitlab.ts.example.com
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: gitlab-webservice-default, port: {number: 8181}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: gitlab-registry
  namespace: gitlab
  annotations:
    tsunaro.io/allow-from: group:staff
    kubernetes.io/ingress.provider: "nginx"
    cert-manager.io/issuer: "gitlab-issuer"
    acme.cert-manager.io/http01-edit-in-place: "true"
    nginx.ingress.kubernetes.io/proxy-body-size: "0"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "900"
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
spec:
  ingressClassName: tailmoor
  tls:
    - {hosts: [registry.ts.example.com], secretName: gitlab-registry-tls}
  rules:
    - host: registry.ts.example.com
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: gitlab-registry, port: {number: 5000}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: gitlab-minio
  namespace: gitlab
  annotations:
    tsunaro.io/allow-from: group:staff
    kubernetes.io/ingress.provider: "nginx"
    cert-manager.io/issuer: "gitlab-issuer"
    acme.cert-manager.io/http01-edit-in-place: "true"
    nginx.ingress.kubernetes.io/proxy-body-size: "0"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "900"
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
spec:
  ingressClassName: tailmoor
  tls:
    - {hosts: [minio.ts.example.com], secretName: gitlab-minio-tls}
  rules:
    - host: minio.ts.example.com
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: gitlab-minio-svc, port: {number: 9000}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: gitlab-kas
  namespace: gitlab
  annotations:
    tsunaro.io/allow-from: group:staff
    kubernetes.io/ingress.provider: "nginx"
    cert-manager.io/issuer: "gitlab-issuer"
    acme.cert-manager.io/http01-edit-in-place: "true"
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/custom-http-errors: ""
spec:
  ingressClassName: tailmoor
  tls:
    - {hosts: [kas.ts.example.com], secretName: gitlab-kas-tls}
  rules:
    - host: kas.ts.example.com
      http:
        paths:
          - {path: /k8s-proxy/, pathType: Prefix, backend: {service: {name: gitlab-kas, port: {number: 8154}}}}
          - {path: /, pathType: Prefix, backend: {service: {name: gitlab-kas, port: {number: 8150}}}}
---
apiVersion: v1
kind: Service
metadata: {name: gitlab-webservice-default, namespace: gitlab}
spec:
  selector: {app: gitlab-webservice-default}
  ports:
    - {name: http-webservice, port: 8080, targetPort: http-webservice}
    - {name: http-workhorse, port: 8181, targetPort: http-workhorse}
---
apiVersion: v1
kind: Service
metadata: {name: gitlab-registry, namespace: gitlab}
spec:
  selector: {app: gitlab-registry}
  ports:
    - {name: registry, port: 5000, targetPort: http}
---
apiVersion: v1
kind: Service
metadata: {name: gitlab-minio-svc, namespace: gitlab}
spec:
  selector: {app: gitlab-minio-svc}
  ports:
    - {name: http, port: 9000}
---
apiVersion: v1
kind: Service
metadata: {name: gitlab-kas, namespace: gitlab}
spec:
  selector: {app: gitlab-kas}
  ports:
    - {name: tcp-kas-external-api, port: 8150}
    - {name: tcp-kas-k8s-api, port: 8154}
