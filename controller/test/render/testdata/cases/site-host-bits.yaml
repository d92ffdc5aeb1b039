# A prefix has host bits.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetSite
metadata: {name: typo}
spec:
  tailnetRef: {name: corp}
  owner: netops
  prefixes: [10.0.0.5/24]
