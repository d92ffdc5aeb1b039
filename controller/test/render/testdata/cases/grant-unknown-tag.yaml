# Nothing declares the target.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetGrant
metadata: {name: audit}
spec:
  tailnetRef: {name: corp}
  sources: [admin@]
  target: {tag: "tag:absent"}
  ports: [22]
  expiresAt: "2099-01-01T00:00:00Z"
