# The image that `make image` builds. It holds the controller and the agent.
image:
  repository: localhost/tailmoor
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:…; takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent

# For the controller and, unless a Tailnet names its own, for agents: [{name: my-registry}].
# An agent's Pod looks for them in its own namespace.
imagePullSecrets: []

agent:
  # The default image of agents. Empty means the controller's.
  image: ""
  # For all agents, unless they or their Tailnet have resources of
  # their own. An agent sizes its buffers from its memory limit. A change restarts a few at a time.
  resources:
    requests:
      cpu: 10m
      memory: 64Mi
    limits:
      memory: 256Mi

# One replica leads and the others stand by. More than one gets a PodDisruptionBudget.
replicaCount: 2

crds:
  # Install and upgrade the CRDs. An uninstall always keeps them.
  install: true
  # Only Tailnet, TailnetIngress and TailnetEgress, for a handover from the legacy API group.
  originalKindsOnly: false

rbac:
  # Let the built-in roles admin and edit manage TailnetIngresses, and view read them.
  aggregateToDefaultRoles: true

# The standard kinds that are published. One that is off gives the controller no rights over it.
standard:
  # Ingresses whose IngressClass has the controller tsunaro.io/ingress.
  ingresses: true
  # Services with the loadBalancerClass tsunaro.io/ingress.
  # Whoever may write a Service can then publish. auto follows rbac.aggregateToDefaultRoles.
  loadBalancers: auto
  # Gateways whose GatewayClass has the controller tsunaro.io/gateway. Gateway API's CRDs may come at any time.
  gateways: true

# Naming a Tailnet here makes an IngressClass for it. An uninstall keeps the class.
ingressClass:
  tailnet: ""
  name: tailmoor
  # Also take the Ingresses that name no class.
  default: false
  # Defaults for its Ingresses, such as {tsunaro.io/allow-from: "group:staff"}.
  annotations: {}

# Naming a Tailnet here makes a GatewayClass for it, which needs Gateway API's CRDs. An uninstall keeps the class.
gatewayClass:
  tailnet: ""
  name: tailmoor
  # Defaults for its Gateways, such as {tsunaro.io/allow-from: "group:staff"}.
  annotations: {}

# Publishes the cluster's own API, as the TailnetIngress kubernetes-api in this namespace. Its agent may
# impersonate any user, so whoever can run a Pod in this namespace controls the cluster.
kubernetesAPI:
  enabled: false
  # The Tailnet to publish it on. It may be made later.
  tailnet: ""
  # The policy's groups and tags that RoleBindings can name, such as group:ops for tailnet:group:ops.
  # A tagged node gets in only if one of its tags is here.
  groups: []
  # Who may connect. Empty means those groups and tags.
  allowFrom: []
  # Further fields of the ingress: replicas, tag, hostname, tls, image and resources, and its expose's dnsLabel and hosts.
  spec: {}

admission:
  # Classes that other controllers serve even without an IngressClass. An Ingress that has
  # tsunaro.io/allow-from may not name one. Remove a name if an IngressClass of ours has it.
  otherIngressClasses: [addon-http-application-routing, alb, ambassador, apisix, avi, caddy, cilium, citrix, contour,
    gce, gce-internal, gce-multi-cluster, gce-regional-external, gloo, haproxy, higress, istio, kong, nginx,
    nginx-external, nginx-internal, ngrok, openshift-default, pomerium, public, skipper, tailscale, traefik]

clusterDomain: cluster.local

# How often each Headscale is asked for its nodes and policy.
pollInterval: 10s

log:
  # debug, info, warn or error
  level: info
  # json or text
  format: json

metrics:
  # A Service for the controller's Prometheus metrics, on port 8080.
  service: true
  # The Pods that NetworkPolicies admit to the metrics of the controller and the agents. Without a namespace, none.
  scraper:
    namespace: ""
    # key=value,…; empty means every Pod of the namespace.
    labels: app.kubernetes.io/name=prometheus
  # For the controller and the agents. Needs the Prometheus Operator, and scraper.namespace.
  podMonitor:
    enabled: false
    # Empty means Prometheus's own.
    interval: ""
  # A PrometheusRule with monitoring/alerts.yaml.
  rules:
    enabled: false
    # The names of alerts to leave out.
    without: []
  # For the PodMonitors and the PrometheusRule, if your Prometheus selects them by label.
  labels: {}
  # A ConfigMap with monitoring/dashboard.json, for Grafana's sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# The rest is for the controller's Pods. A Tailnet's spec.proxy does the same for agents.
resources:
  requests:
    cpu: 50m
    memory: 96Mi
  limits:
    memory: 512Mi
extraEnv: []
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
# Empty means: prefer a different node for each replica.
affinity: {}
topologySpreadConstraints: []

# Starts the name of every object. Empty means the name of the release.
fullnameOverride: ""
