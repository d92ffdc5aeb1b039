apiVersion: v1
kind: Namespace
metadata:
  name: audit
---
# A database for admins only, and two grants that let demo@ in for a while: there, and to one host
# of a site. At expiresAt a grant leaves the policy, and the connections that it allowed are closed.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata:
  name: ledger
  namespace: audit
spec:
  tailnetRef:
    name: corp
  allowFrom: [group:admins]
  exposes:
    - name: primary
      port: 5432
      backend:
        service: ledger
        port: 5432
---
apiVersion: tsunaro.io/v1alpha1
kind: TailnetGrant
metadata:
  name: ledger-audit
spec:
  tailnetRef:
    name: corp
  sources: [demo@] # users and groups; neither allowFrom nor the Tailnet's allowlist binds them
  target:
    tag: tag:ingress-audit.ledger # the ingress's status.tag
  ports: [5432]
  expiresAt: "2099-01-01T00:00:00Z" # set it to a minute from now, and watch the demo
  description: The yearly audit
---
apiVersion: tsunaro.io/v1alpha1
kind: TailnetGrant
metadata:
  name: scanner-repair
spec:
  tailnetRef:
    name: corp
  sources: [demo@]
  target:
    prefixes: [203.0.113.30/32] # inside the site `warehouse`
  ports: [22]
  expiresAt: "2099-01-01T00:00:00Z"
