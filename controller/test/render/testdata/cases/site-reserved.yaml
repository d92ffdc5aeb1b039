# A site overlaps a reserved network.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetSite
metadata: {name: lan}
spec:
  tailnetRef: {name: corp}
  owner: netops
  prefixes: [192.0.2.128/25]
