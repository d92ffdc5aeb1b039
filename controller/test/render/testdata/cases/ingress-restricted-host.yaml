# One host has fewer sources than the ingress.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata: {name: shop, namespace: a}
spec:
  tailnetRef: {name: corp}
  allowFrom: ["group:staff"]
  exposes:
    - {name: web, mode: http, port: 443, backend: {service: web, port: 80}}
    - {name: admin, mode: http, port: 443, dnsLabel: admin, allowFrom: [group:admins], backend: {service: web, port: 80}}
