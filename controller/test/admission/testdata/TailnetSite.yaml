apiVersion: tsunaro.io/v1alpha1
kind: TailnetSite
metadata: {name: depot}
spec:
  tailnetRef: {name: corp}
  prefixes: [10.20.0.0/24]
  advertisedBy: {tags: [tag:depot]}
  owner: netops
  description: The depot by the harbour
