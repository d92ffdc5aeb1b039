# A site is a network behind subnet routers. Tailmoor approves its prefixes on the routers that
# offer them. Who may go there is for the base policy, or an egress, to say.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetSite
metadata:
  name: office
spec:
  tailnetRef:
    name: corp
  prefixes: [198.51.100.0/24]
  # With no advertisedBy, its routers are the Tailnet's routeApprovers: here, the gateway.
  owner: netops # named in the message when another site overlaps this one
  description: The office that the cluster stands in
---
apiVersion: tsunaro.io/v1alpha1
kind: TailnetSite
metadata:
  name: warehouse
spec:
  tailnetRef:
    name: corp
  prefixes: [203.0.113.0/24, "2001:db8:20::/64"]
  # A router outside the cluster. It must offer exactly these prefixes, and the base policy
  # must declare its tag.
  advertisedBy:
    tags: [tag:warehouse-router]
  owner: logistics
  description: Stock database and scanners
