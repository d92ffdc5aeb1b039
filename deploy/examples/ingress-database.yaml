apiVersion: v1
kind: Namespace
metadata:
  name: data
---
# Plain TCP, forwarded as it comes. It needs no certificate.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata:
  name: postgres
  namespace: data
spec:
  tailnetRef:
    name: corp
  allowFrom: [group:staff]
  exposes:
    - name: primary
      port: 5432 # `mode: l4` is the default
      backend:
        service: postgres
        port: 5432
