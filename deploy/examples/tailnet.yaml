# The Tailnet says which Headscale to use, and sets the rules for everything that refers to it.
# An admin writes it once. All names and addresses in this folder are reserved for examples.
#
#   controller render -f deploy/examples    shows what these files come to, with no cluster
#   make demo                               runs them on a tailnet inside this machine
apiVersion: tsunaro.io/v1alpha1
kind: Tailnet
metadata:
  name: corp
spec:
  server: https://headscale.example.com
  # A Secret in the controller's namespace, with a Headscale API key under `apiKey`.
  apiSecretRef:
    name: headscale-api-key

  # These are the defaults. Two teams can each have an ingress named `shop`, and since no
  # namespace has a dot in its name, none can claim another's tags.
  ingressTagTemplate: tag:ingress-{namespace}.{name}
  ingressHostnameTemplate: ingress-{namespace}-{name}

  # For HTTP ingresses that name no certificate of their own.
  defaults:
    tls:
      issuerRef:
        kind: ClusterIssuer
        name: tailnet-ca

  dns:
    # Every published name goes into this ConfigMap as a hosts file.
    hostsConfigMap: tailnet-hosts
    ingressNameTemplate: "{name}.{namespace}.ts.example.com"
    # Short names for exposes with `alias: true`. The first to claim one keeps it.
    ingressAliasTemplate: "{name}.ts.example.com"

  # No site may claim any of this, so a mistyped prefix cannot draw the cluster's traffic away.
  reservedNetworks:
    - name: tailnet-nodes
      prefixes: [100.64.0.0/10, "fd7a:115c:a1e0::/48"]
    - name: cluster-lan # List the cluster's Pod and Service ranges too.
      prefixes: [192.0.2.0/24]

  policy:
    baseConfigMap: tailnet-policy # in policy.yaml
    # Apply writes Headscale's policy. Start with DryRun, the default, and review the
    # ConfigMap tailnet-policy-rendered first.
    mode: Apply
    tagOwners: [group:admins]
    routeApprovers: [tag:fabric]
    # What tenants may put in allowFrom.
    ingressSourceAllowlist: ["group:*", "tag:ci"]
