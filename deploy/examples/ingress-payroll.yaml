apiVersion: v1
kind: Namespace
metadata:
  name: finance
---
# For admins only. The demo's user is not one, so the demo shows this host being refused.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata:
  name: payroll
  namespace: finance
spec:
  tailnetRef:
    name: corp
  allowFrom: [group:admins]
  # A certificate of your own, in place of one from the Tailnet's issuer. The Secret is of type
  # kubernetes.io/tls, and must cover payroll.finance.ts.example.com.
  tls:
    secretName: payroll-certificate
  exposes:
    - name: web
      mode: http
      port: 443
      backend:
        service: payroll
        port: 8080
