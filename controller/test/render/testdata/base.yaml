# Every manifest in cases/ is rendered after this one.
apiVersion: tsunaro.io/v1alpha1
kind: Tailnet
metadata: {name: corp}
spec:
  server: https://headscale.example.com
  apiSecretRef: {name: key}
  ingressTagTemplate: tag:ingress-{namespace}.{name}
  ingressHostnameTemplate: ingress-{namespace}-{name}
  defaults:
    tls:
      issuerRef: {kind: ClusterIssuer, name: ca}
  dns:
    hostsConfigMap: hosts
    ingressNameTemplate: "{name}.{namespace}.ts.example.com"
    ingressAliasTemplate: "{name}.ts.example.com"
  reservedNetworks:
    - {name: cluster, prefixes: [192.0.2.0/24]}
  policy:
    baseConfigMap: base
    mode: Apply
    tagOwners: [group:admins]
    routeApprovers: [tag:fabric]
    ingressSourceAllowlist: ["group:*", "tag:ci", "tag:absent"]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: base, namespace: tailnet-system}
data:
  policy: |
    {
      "groups": {"group:admins": ["admin@"], "group:staff": ["demo@"]},
      "tagOwners": {"tag:ci": ["group:admins"], "tag:fabric": ["group:admins"]},
      "grants": [],
    }
