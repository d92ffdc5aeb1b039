apiVersion: tsunaro.io/v1alpha1
kind: Tailnet
metadata: {name: corp}
spec:
  server: https://headscale.example.com
  insecureHTTP: false
  apiUrl: http://headscale.headscale.svc:8080
  apiSecretRef: {name: headscale, key: token}
  caConfigMapRef: {name: corp-ca, key: ca.crt}
  apiKeyLifetime: 48h
  authKeyLifetime: 24h
  headscale: {version: 0.29.2, ref: ""}
  proxy:
    image: registry.example.com:5000/agent:1.2
    imagePullSecrets: [pull]
    resources:
      limits: {memory: 128Mi}
      requests: {cpu: 10m}
    mtu: 1400
    probeInterval: 1m
    env:
      - {name: HTTPS_PROXY, valueFrom: {secretKeyRef: {name: proxy, key: url}}}
      - {name: NO_PROXY, value: .internal}
    nodeSelector: {kubernetes.io/os: linux}
    tolerations: [{key: edge, operator: Equal, value: "true", effect: NoExecute, tolerationSeconds: 5}]
    priorityClassName: network
    podLabels: {team: net}
    podAnnotations: {example.com/note: any text}
  ingressTagTemplate: tag:in-{namespace}-{name}
  ingressHostnameTemplate: "{name}-{namespace}"
  tagTemplate: tag:out-{name}
  hostnameTemplate: out-{name}
  trustedNamespaces: [team-*]
  ingressTagAllowlist: ["tag:in-{namespace}-*"]
  defaults:
    tls:
      issuerRef: {name: corp, kind: ClusterIssuer, group: cert-manager.io}
  dns:
    hostsConfigMap: hosts
    ingressNameTemplate: "{name}.{namespace}.k8s.example.com"
    ingressAliasTemplate: "{name}.k8s.example.com"
    domains: [{name: example.com, namespaces: ["team-*"], shared: true}]
  reservedNetworks:
    - {name: nodes, prefixes: [100.64.0.0/10, "fd7a:115c:a1e0::/48"]}
  policy:
    baseConfigMap: base
    renderedConfigMap: review
    mode: Apply
    tagOwners: [group:admins, alice@]
    routeApprovers: [tag:fabric]
    ingressSourceAllowlist: ["group:*"]
