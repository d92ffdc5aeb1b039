# The younger of two overlapping sites is rejected.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetSite
metadata: {name: old}
spec:
  tailnetRef: {name: corp}
  owner: netops
  prefixes: [10.0.0.0/16]
---
apiVersion: tsunaro.io/v1alpha1
kind: TailnetSite
metadata: {name: new}
spec:
  tailnetRef: {name: corp}
  owner: netops
  prefixes: [10.0.1.0/24]
