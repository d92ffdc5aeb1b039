apiVersion: tsunaro.io/v1alpha1
kind: TailnetGrant
metadata: {name: audit}
spec:
  tailnetRef: {name: corp}
  sources: [group:audit, alice@, bob@example.com]
  target: {prefixes: [10.20.0.0/24]}
  ports: [5432]
  expiresAt: "2030-01-02T03:04:05Z"
  description: The yearly audit
