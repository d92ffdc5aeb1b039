package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TailnetIngress is a tailnet node, or several replicas of one, that publishes Services of the cluster.
// +kubebuilder:validation:XValidation:rule=`self.spec.exposes.all(e, e.mode != 'http' || has(e.dnsLabel) || has(e.hosts)) || self.spec.exposes.all(e, !has(e.dnsLabel) || e.dnsLabel != self.metadata.name)`,message="dnsLabel must be unique, and the HTTP expose that omits it already has the ingress's name",fieldPath=".spec.exposes"
// +kubebuilder:printcolumn:name=Hostname,type=string,JSONPath=`.status.hostname`
// +kubebuilder:printcolumn:name=Hosts,type=string,JSONPath=`.status.hosts`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:validation:XValidation:rule=`self.metadata.name.size() <= 40 && !self.metadata.name.contains('.')`,message="must be a DNS label of at most 40 characters",fieldPath=".metadata.name"
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Replicas,type=string,JSONPath=`.status.readyReplicas`,priority=1
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:path=tailnetingresses,scope=Namespaced,categories=tailmoor
type TailnetIngress struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   TailnetIngressSpec   `json:"spec"`
	Status TailnetIngressStatus `json:"status,omitempty,omitzero"`
}

// Suspended reports whether the agent is to refuse every caller.
func (in *TailnetIngress) Suspended() bool {
	return in.Spec.Suspend || in.Generation != 0 && in.Status.SuspendedGeneration == in.Generation
}

// TailnetIngressList is a list of TailnetIngress objects.
// +kubebuilder:object:root=true
type TailnetIngressList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []TailnetIngress `json:"items"`
}

// TailnetIngressSpec says what is published, and to whom.
// +kubebuilder:validation:XValidation:rule=`!has(self.tls) || self.exposes.exists(e, e.mode == 'http')`,message="needs an expose with mode http",fieldPath=".tls"
// +kubebuilder:validation:XValidation:rule=`!has(self.redirectHTTP) || !self.redirectHTTP || self.exposes.exists(e, e.mode == 'http')`,message="needs an expose with mode http",fieldPath=".redirectHTTP"
// +kubebuilder:validation:XValidation:rule=`!has(self.redirectHTTP) || !self.redirectHTTP || self.exposes.all(e, e.port != 80 || (has(e.protocol) && e.protocol == 'UDP'))`,message="takes TCP port 80, which an expose has too",fieldPath=".redirectHTTP"
type TailnetIngressSpec struct {
	// TailnetRef names the Tailnet to join.
	TailnetRef NameRef `json:"tailnetRef"`
	// Tag is the node's tag. Without it, the Tailnet's ingressTagTemplate gives one.
	Tag Tag `json:"tag,omitempty"`
	// Hostname is the node's name. Without it, the Tailnet's ingressHostnameTemplate gives one.
	Hostname DNSLabel `json:"hostname,omitempty"`
	// AllowFrom lists who may connect.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	AllowFrom []Source `json:"allowFrom"`
	// Image replaces the Tailnet's agent image.
	Image Image `json:"image,omitempty"`
	// Resources replace the Tailnet's, whole.
	Resources *corev1.ResourceRequirements `json:"resources,omitempty"`
	// Replicas is how many nodes serve. Each has its own Deployment, state and hostname, and DNS
	// lists the ready ones. Without it there is one.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=8
	Replicas int32 `json:"replicas,omitempty"`
	// TLS is where the certificate of the HTTP exposes comes from. Without it, the Tailnet's default issuer is used,
	// or else the built-in CA.
	TLS *IngressTLS `json:"tls,omitempty"`
	// Exposes are the published Services.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=50
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:XValidation:rule=`self.all(a, a.mode == 'http' || self.exists_one(b, b.port == a.port && (has(b.protocol) && b.protocol == 'UDP') == (has(a.protocol) && a.protocol == 'UDP')))`,message="port must be unique for each protocol; only HTTP exposes share one, 443"
	// +kubebuilder:validation:XValidation:rule=`self.all(a, !has(a.dnsLabel) || self.exists_one(b, has(b.dnsLabel) && b.dnsLabel == a.dnsLabel))`,message="dnsLabel must be unique"
	// +kubebuilder:validation:XValidation:rule=`self.filter(e, e.mode == 'http' && !has(e.dnsLabel) && !has(e.hosts)).size() <= 1`,message="at most one HTTP expose may omit dnsLabel and hosts"
	// +kubebuilder:validation:XValidation:rule=`self.size() == 1 || self.all(e, !has(e.routesFrom))`,message="an expose with routesFrom must be the only one"
	// +kubebuilder:validation:XValidation:rule=`self.size() == 1 || self.all(e, !has(e.kubernetesAPI) || !e.kubernetesAPI)`,message="an expose with kubernetesAPI must be the only one"
	Exposes []Expose `json:"exposes"`
	// RedirectHTTP answers port 80 with a 308 to HTTPS, for the served names.
	RedirectHTTP bool `json:"redirectHTTP,omitempty"`
	// UpdateStrategy says how an edit of an HTTP expose reaches the agents. Without it, it is Retire.
	UpdateStrategy UpdateStrategy `json:"updateStrategy,omitempty"`
	// Suspend makes the agent refuse every caller. The ingress keeps its node, address and names.
	Suspend bool `json:"suspend,omitempty"`
}

// UpdateStrategy is Retire, which stops all agents before new ones start, or Live, which swaps the edit in
// while they serve.
// +kubebuilder:validation:Enum=Retire;Live
type UpdateStrategy string

// The update strategies.
const (
	UpdateRetire UpdateStrategy = "Retire"
	UpdateLive   UpdateStrategy = "Live"
)

// MaxHosts is the most that an expose can have.
const MaxHosts = 256

// Host is a lower-case DNS name, or a wildcard such as *.example.com, where the star is one label.
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:Pattern=`^([*][.])?([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?[.])+[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`
type Host = string

// IngressTLS is the source of an ingress's certificate.
// +kubebuilder:validation:XValidation:rule=`!has(self.secretName) || !has(self.issuerRef)`,message="must have secretName or issuerRef, never both"
type IngressTLS struct {
	// SecretName names a TLS Secret in the ingress's namespace.
	SecretName ObjectName `json:"secretName,omitempty"`
	// IssuerRef names a cert-manager issuer, which is asked for all served names.
	IssuerRef *IssuerRef `json:"issuerRef,omitempty"`
}

// ExposeMode says how an expose is served.
// +kubebuilder:validation:Enum=l4;http
type ExposeMode string

// The modes of an expose.
const (
	ExposeModeL4   ExposeMode = "l4"
	ExposeModeHTTP ExposeMode = "http"
)

// Expose is one published Service.
// +kubebuilder:validation:XValidation:rule=`has(self.backend) || has(self.routesFrom) || (has(self.kubernetesAPI) && self.kubernetesAPI) || (has(self.routes) && self.routes.size() > 0)`,message="is needed unless there are routes",fieldPath=".backend",reason=FieldValueRequired
// +kubebuilder:validation:XValidation:rule=`self.mode != 'http' || self.port == 443`,message="must be 443 with mode http",fieldPath=".port"
// +kubebuilder:validation:XValidation:rule=`self.mode == 'http' || !has(self.backend) || !has(self.backend.tls)`,message="needs mode http",fieldPath=".backend.tls"
// +kubebuilder:validation:XValidation:rule=`self.mode == 'http' || !has(self.timeouts)`,message="needs mode http",fieldPath=".timeouts"
// +kubebuilder:validation:XValidation:rule=`self.mode == 'http' || !has(self.dnsLabel)`,message="needs mode http",fieldPath=".dnsLabel"
// +kubebuilder:validation:XValidation:rule=`self.mode == 'http' || !has(self.alias) || !self.alias`,message="needs mode http",fieldPath=".alias"
// +kubebuilder:validation:XValidation:rule=`self.mode != 'http' || !has(self.protocol) || self.protocol == 'TCP'`,message="UDP needs mode l4",fieldPath=".protocol"
// +kubebuilder:validation:XValidation:rule=`!has(self.proxyProtocol) || !self.proxyProtocol || (self.mode != 'http' && (!has(self.protocol) || self.protocol == 'TCP'))`,message="needs mode l4 and protocol TCP",fieldPath=".proxyProtocol"
// +kubebuilder:validation:XValidation:rule=`self.mode == 'http' || !has(self.backend) || !has(self.backend.protocol) || self.backend.protocol == 'http1'`,message="needs mode http",fieldPath=".backend.protocol"
// +kubebuilder:validation:XValidation:rule=`self.mode == 'http' || !has(self.routes) || self.routes.size() == 0`,message="needs mode http",fieldPath=".routes"
// +kubebuilder:validation:XValidation:rule=`self.mode == 'http' || !has(self.allowFrom)`,message="needs mode http",fieldPath=".allowFrom"
// +kubebuilder:validation:XValidation:rule=`self.mode == 'http' || !has(self.identityHeaders) || !self.identityHeaders`,message="needs mode http",fieldPath=".identityHeaders"
// +kubebuilder:validation:XValidation:rule=`!has(self.routesFrom) || (self.mode == 'http' && has(self.hosts) == (self.routesFrom == 'Ingress') && !has(self.backend) && !has(self.routes) && !has(self.allowFrom) && !has(self.dnsLabel))`,message="needs mode http, hosts unless it is Gateway, and no backend, routes, allowFrom or dnsLabel",fieldPath=".routesFrom"
// +kubebuilder:validation:XValidation:rule=`!has(self.kubernetesAPI) || !self.kubernetesAPI || (self.mode == 'http' && !has(self.backend) && !has(self.routes) && !has(self.routesFrom))`,message="needs mode http, and no backend, routes or routesFrom",fieldPath=".kubernetesAPI"
type Expose struct {
	// Name identifies the expose in the status, logs and metrics.
	Name DNSLabel `json:"name"`
	// Port is where peers connect. HTTP exposes all have 443.
	Port Port `json:"port"`
	// Mode is l4, which forwards bytes, or http, which ends TLS and routes by host.
	// +kubebuilder:default=l4
	Mode ExposeMode `json:"mode,omitempty"`
	// Backend is the Service that gets the traffic. An expose with routes may omit it, and then
	// answers other paths with 404.
	Backend Backend `json:"backend,omitempty,omitzero"`
	// KubernetesAPI, in place of a backend, leads to the cluster's own API server, as the caller. Only the ingress
	// kubernetes-api in the controller's namespace can have it, and only if the chart has turned it on.
	KubernetesAPI bool `json:"kubernetesAPI,omitempty"`
	// Timeouts bound HTTP requests.
	Timeouts *Timeouts `json:"timeouts,omitempty"`
	// DNSLabel fills {name} in the Tailnet's name templates. Without it, the ingress's name does.
	DNSLabel DNSLabel `json:"dnsLabel,omitempty"`
	// Alias also serves the name that the Tailnet's ingressAliasTemplate gives.
	Alias bool `json:"alias,omitempty"`
	// Hosts are names in the Tailnet's dns.domains, or names that its templates give to this namespace.
	// They take the place of the template's name, unless dnsLabel or alias is set too.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	// +listType=set
	Hosts []Host `json:"hosts,omitempty"`
	// RoutesFrom is set by the controller on an ingress that it generates. With Ingress, the routes of the hosts
	// come from the Ingresses that name them. With Gateway, all listeners and routes come from the Gateway.
	// +kubebuilder:validation:Enum=Ingress;Gateway
	RoutesFrom string `json:"routesFrom,omitempty"`
	// Protocol is that of an L4 expose. Without it, it is TCP.
	Protocol Protocol `json:"protocol,omitempty"`
	// ProxyProtocol tells a TCP backend the caller's address, in a PROXY v2 header.
	ProxyProtocol bool `json:"proxyProtocol,omitempty"`
	// Routes send some paths to other backends. The longest match wins.
	// +kubebuilder:validation:MaxItems=32
	// +listType=map
	// +listMapKey=path
	// +listMapKey=pathType
	// +kubebuilder:validation:XValidation:rule=`self.all(a, a.pathType != 'Prefix' || !a.path.endsWith('/') || !self.exists(b, b.path.size() + 1 == a.path.size() && b.pathType == 'Prefix' && a.path.startsWith(b.path)))`,message="must not have one prefix both with and without a final slash"
	Routes []Route `json:"routes,omitempty"`
	// AllowFrom lists who, of those that may connect to the node, may use this host. Without it, all of them may.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	AllowFrom []Source `json:"allowFrom,omitempty"`
	// IdentityHeaders tells the backends who calls, in the Tailscale-User-* and Tailscale-Node-* headers.
	IdentityHeaders bool `json:"identityHeaders,omitempty"`
}

// PathType says how a route's path is matched.
// +kubebuilder:validation:Enum=Prefix;Exact
type PathType string

// The path types.
const (
	PathTypePrefix PathType = "Prefix"
	PathTypeExact  PathType = "Exact"
)

// Route sends some paths of an HTTP expose to another backend.
type Route struct {
	// Path is compared with the request's path, which the backend gets unchanged.
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:XValidation:rule=`self.startsWith('/') && self.matches("^(/[-A-Za-z0-9._~!$&'()*+,=:@]+)*/?$") && !self.matches('/[.][.]?(/|$)')`,message="must be a path such as /api/v1, without escapes, semicolons, dot segments or empty ones"
	Path string `json:"path"`
	// PathType is Prefix, which matches whole segments, or Exact.
	// +kubebuilder:default=Prefix
	PathType PathType `json:"pathType,omitempty"`
	// Backend is the Service that gets these requests.
	Backend Backend `json:"backend"`
}

// BackendProtocol is the version of HTTP that a backend speaks.
// +kubebuilder:validation:Enum=http1;http2
type BackendProtocol string

// The protocols of an HTTP backend.
const (
	BackendHTTP1 BackendProtocol = "http1"
	BackendHTTP2 BackendProtocol = "http2"
)

// Backend is a port of a Service.
type Backend struct {
	// Service is the Service's name.
	Service DNSLabel `json:"service"`
	// Namespace is the Service's namespace, if not the ingress's.
	Namespace DNSLabel `json:"namespace,omitempty"`
	// Port is the Service's port.
	Port Port `json:"port"`
	// TLS makes the agent speak verified TLS to an HTTP backend.
	TLS *BackendTLS `json:"tls,omitempty"`
	// Protocol is http1, which is the default, or http2, as gRPC needs: h2c, or h2 under tls.
	Protocol BackendProtocol `json:"protocol,omitempty"`
}

// BackendTLS says how a backend's certificate is verified.
type BackendTLS struct {
	// ServerName is sent as SNI, and the certificate must cover it.
	ServerName DNSName `json:"serverName"`
	// CAConfigMapRef names the only trusted roots: PEM, at most 1 MiB, in the ingress's namespace.
	CAConfigMapRef KeyRef `json:"caConfigMapRef"`
}

// Timeouts bound HTTP requests. 0s turns one off.
type Timeouts struct {
	// Request bounds the whole exchange. Without it there is no bound.
	Request Duration `json:"request,omitempty"`
	// BackendRequest bounds the wait for response headers. Without it the agent uses 30s.
	BackendRequest Duration `json:"backendRequest,omitempty"`
}

// TailnetIngressStatus is what an ingress holds, and what was seen of its agent.
type TailnetIngressStatus struct {
	// ObservedGeneration is the generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// ServedGeneration is the last generation that every replica was seen to serve, with an agent that checks
	// its callers.
	ServedGeneration int64 `json:"servedGeneration,omitempty"`
	// Conditions say what works, and what to do about what does not.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// SuspendedGeneration is a generation that is treated as if it had spec.suspend. The controller sets it on an
	// ingress that it made for an Ingress or a Service, while the API server refuses to let it change the spec.
	SuspendedGeneration int64 `json:"suspendedGeneration,omitempty"`
	// Tailnet is the Tailnet in which the claims of this status are held.
	Tailnet string `json:"tailnet,omitempty"`
	// Tag is the tag that it holds.
	Tag string `json:"tag,omitempty"`
	// Hostname is the node name that it holds.
	Hostname string `json:"hostname,omitempty"`
	// Hosts are the DNS names that it holds, aliases included.
	Hosts []string `json:"hosts,omitempty"`
	// NodeID is Headscale's id of the node.
	NodeID string `json:"nodeId,omitempty"`
	// TailnetIPs are the node's addresses.
	TailnetIPs []string `json:"tailnetIps,omitempty"`
	// Replicas has an entry for each replica, if there are several. The fields above describe the first.
	Replicas []ReplicaStatus `json:"replicas,omitempty"`
	// ReadyReplicas says how many of several replicas are ready, such as 1/2.
	ReadyReplicas string `json:"readyReplicas,omitempty"`
	// DNSName is its main DNS name.
	DNSName string `json:"dnsName,omitempty"`
	// TLSSecretName is the Secret that has the certificate.
	TLSSecretName string `json:"tlsSecretName,omitempty"`
	// TLSNotAfter is when the certificate runs out.
	TLSNotAfter *metav1.Time `json:"tlsNotAfter,omitempty"`
	// Exposes has an entry for each expose, or with routesFrom for each host or each of a Gateway's listeners.
	Exposes []ExposeStatus `json:"exposes,omitempty"`
}

// ExposeStatus is what was seen of one expose.
type ExposeStatus struct {
	// Name is the expose's name.
	Name string `json:"name"`
	// ListenPort is where peers connect.
	ListenPort int32 `json:"listenPort,omitempty"`
	// Backend is the host and port that the agent dials.
	Backend string `json:"backend,omitempty"`
	// DNSName is the name that it serves.
	DNSName string `json:"dnsName,omitempty"`
	// DNSAliases are its other names.
	DNSAliases []string `json:"dnsAliases,omitempty"`
	// Reachable is the result of the last probe, if there was one.
	Reachable *bool `json:"reachable,omitempty"`
	// TLSReady says whether an HTTP expose has a usable certificate.
	TLSReady *bool `json:"tlsReady,omitempty"`
	// Reason says what is wrong with it.
	Reason string `json:"reason,omitempty"`
}

// MaxReplicas is the most that an ingress or egress can have.
const MaxReplicas = 8

// ReplicaStatus is what one replica of an ingress or egress holds, and what was seen of it.
type ReplicaStatus struct {
	// Hostname is the node name that it holds.
	Hostname string `json:"hostname"`
	// NodeID is Headscale's id of its node.
	NodeID string `json:"nodeId,omitempty"`
	// TailnetIPs are its node's addresses.
	TailnetIPs []string `json:"tailnetIps,omitempty"`
	// Ready says whether it serves the present configuration.
	Ready bool `json:"ready"`
	// Reason says why it does not.
	Reason string `json:"reason,omitempty"`
}
