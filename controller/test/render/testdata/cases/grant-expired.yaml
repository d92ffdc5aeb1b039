# An expired grant adds nothing.
apiVersion: tsunaro.io/v1alpha1
kind: TailnetGrant
metadata: {name: audit}
spec:
  tailnetRef: {name: corp}
  sources: [admin@]
  target: {tag: "tag:ci"}
  ports: [22]
  expiresAt: "2001-01-01T00:00:00Z"
