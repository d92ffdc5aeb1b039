apiVersion: v1
kind: Namespace
metadata:
  name: shop-dev
---
# One tailnet node that serves two HTTPS hosts, on a certificate from the Tailnet's issuer.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata:
  name: shop
  namespace: shop-dev
spec:
  tailnetRef:
    name: corp
  # This becomes a grant in the policy. Nobody else can even open a connection.
  allowFrom: [group:staff, tag:ci]
  exposes:
    # https://shop.shop-dev.ts.example.com, and by its alias https://shop.ts.example.com
    - name: storefront
      mode: http
      port: 443
      alias: true
      backend:
        service: storefront
        port: 8080

    # https://api.shop-dev.ts.example.com
    - name: api
      mode: http
      port: 443
      dnsLabel: api # takes the place of the ingress's name
      backend:
        service: api
        port: 8443
        # The backend must prove this name with a certificate from this bundle, and no other.
        # The ConfigMap is in this namespace; a change to it is taken up with no restart.
        tls:
          serverName: api.shop-dev.svc
          caConfigMapRef:
            name: backend-ca
            key: ca.crt
      timeouts:
        request: 2m # the whole exchange; leave it out for event streams and long downloads
        backendRequest: 10s # the wait for the response's headers
