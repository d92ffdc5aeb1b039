# A plain Ingress and a LoadBalancer Service, as a Helm chart writes them. Each becomes a
# TailnetIngress. See docs/guides/ingress-class.md.
#
# The chart makes this class with --set ingressClass.tailnet=corp.
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: tailmoor
spec:
  controller: tsunaro.io/ingress
  parameters:
    apiGroup: tsunaro.io
    kind: Tailnet
    name: corp
---
apiVersion: v1
kind: Namespace
metadata:
  name: code
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: forge
  namespace: code
  annotations:
    tsunaro.io/allow-from: group:staff, tag:ci
spec:
  ingressClassName: tailmoor
  # With no tls section, the certificate comes from the Tailnet's default issuer.
  rules:
    - host: forge.code.ts.example.com
      http:
        paths:
          - path: /
            pathType: ImplementationSpecific
            backend:
              service:
                name: forge
                port:
                  name: http
    # Only this path is published. Any other gets a 404.
    - host: hooks.code.ts.example.com
      http:
        paths:
          - path: /api/hooks
            pathType: Prefix
            backend:
              service:
                name: forge
                port:
                  name: http
---
apiVersion: v1
kind: Service
metadata:
  name: forge
  namespace: code
spec:
  selector:
    app: forge
  ports:
    - name: http
      port: 3000
---
# forge-ssh.code.ts.example.com:22
apiVersion: v1
kind: Service
metadata:
  name: forge-ssh
  namespace: code
  annotations:
    tsunaro.io/allow-from: group:staff
    tsunaro.io/tailnet: corp # needed only where there are several
spec:
  type: LoadBalancer
  loadBalancerClass: tsunaro.io/ingress
  allocateLoadBalancerNodePorts: false # required: a node port would be open past the tailnet
  selector:
    app: forge
  ports:
    - name: ssh
      port: 22
      targetPort: 2222
