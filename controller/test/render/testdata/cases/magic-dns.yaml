# On a Tailnet with only a MagicDNS domain, nodes are named by their hostnames, and the built-in CA signs.
apiVersion: tsunaro.io/v1alpha1
kind: Tailnet
metadata: {name: home}
spec:
  server: https://home.example.com
  apiSecretRef: {name: home-key}
  dns:
    magicDNSDomain: nodes.example.net
    domains: [{name: example.net, namespaces: ["*"]}]
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: home, annotations: {tsunaro.io/allow-from: alice@}}
spec: {controller: tsunaro.io/ingress, parameters: {apiGroup: tsunaro.io, kind: Tailnet, name: home}}
---
# The expose without hosts has the node's name, and only that.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata: {name: shop, namespace: shop}
spec:
  tailnetRef: {name: home}
  allowFrom: [alice@]
  exposes:
    - {name: admin, mode: http, port: 443, hosts: [admin.example.net], backend: {service: admin, port: 80}}
    - {name: web, mode: http, port: 443, backend: {service: web, port: 80}}
---
# The domain does not give another node's name.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata: {name: thief, namespace: shop}
spec:
  tailnetRef: {name: home}
  allowFrom: [alice@]
  exposes: [{name: web, mode: http, port: 443, hosts: [laptop.nodes.example.net], backend: {service: web, port: 80}}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: hostless, namespace: shop}
spec:
  ingressClassName: home
  defaultBackend: {service: {name: web, port: {number: 80}}}
---
# A malformed source is still a source, so the built-in CA does not sign.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: mistyped, namespace: shop}
spec:
  ingressClassName: home
  tls: [{hosts: [wiki.example.net], secretName: Wiki_TLS}]
  defaultBackend: {service: {name: web, port: {number: 80}}}
