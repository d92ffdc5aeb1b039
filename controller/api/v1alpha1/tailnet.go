package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Tailnet is one Headscale server, with the defaults and limits for everything that joins it.
// +kubebuilder:validation:XValidation:rule=`self.metadata.name.size() <= 63`,message="must have at most 63 characters",fieldPath=".metadata.name"
// +kubebuilder:printcolumn:name=Server,type=string,JSONPath=`.spec.server`
// +kubebuilder:printcolumn:name=APIKey,type=string,JSONPath=`.status.conditions[?(@.type=="ApiKeyValid")].status`
// +kubebuilder:printcolumn:name=Compat,type=string,JSONPath=`.status.conditions[?(@.type=="HeadscaleCompatible")].status`
// +kubebuilder:printcolumn:name=Policy,type=string,JSONPath=`.status.conditions[?(@.type=="PolicyApplied")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:path=tailnets,scope=Cluster,categories=tailmoor
type Tailnet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   TailnetSpec   `json:"spec"`
	Status TailnetStatus `json:"status,omitempty,omitzero"`
}

// TailnetList is a list of Tailnet objects.
// +kubebuilder:object:root=true
type TailnetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Tailnet `json:"items"`
}

// TailnetSpec says where Headscale is and how agents join it.
// +kubebuilder:validation:XValidation:rule=`!self.server.startsWith('http://') || (has(self.insecureHTTP) && self.insecureHTTP)`,message="must be https:// unless insecureHTTP is true",fieldPath=".server"
type TailnetSpec struct {
	// Server is the URL at which nodes log in to Headscale. It has no path.
	// +kubebuilder:validation:XValidation:rule=`!self.matches('^https?://[^/]+/.') || (oldSelf.hasValue() && oldSelf.value() == self)`,message="must have no path, because nodes always connect to /ts2021 at the root of the host; only apiUrl may have one",optionalOldSelf=true
	Server URL `json:"server"`
	// InsecureHTTP allows an http:// server.
	InsecureHTTP bool `json:"insecureHTTP,omitempty"`
	// APIURL is where the controller calls Headscale's REST API, if not at the server. It may be http://, and
	// may have a path.
	APIURL URL `json:"apiUrl,omitempty"`
	// APISecretRef names the bootstrap API key, in the controller's namespace. It is never written.
	APISecretRef APISecretRef `json:"apiSecretRef"`
	// CAConfigMapRef names the PEM bundle that verifies server and apiUrl in place of the system's roots.
	// Relays are verified by either.
	CAConfigMapRef *KeyRef `json:"caConfigMapRef,omitempty"`
	// APIKeyLifetime is how long a working API key lasts. It is renewed halfway.
	// +kubebuilder:default="720h"
	// +kubebuilder:validation:XValidation:rule=`!self.matches('^([0-9]+([.][0-9]+)?(h|ms|m|s))+$') || duration(self) >= duration('1h')`,message="must be at least 1h"
	APIKeyLifetime Duration `json:"apiKeyLifetime,omitempty"`
	// AuthKeyLifetime is how long a pre-auth key lasts.
	// +kubebuilder:default="168h"
	// +kubebuilder:validation:XValidation:rule=`self.matches('[1-9]')`,message="must be more than 0s"
	AuthKeyLifetime Duration `json:"authKeyLifetime,omitempty"`
	// Headscale holds notes on the server.
	Headscale Headscale `json:"headscale,omitempty,omitzero"`
	// Proxy holds the defaults of agent Pods.
	// +kubebuilder:default={}
	Proxy Proxy `json:"proxy,omitempty,omitzero"`
	// IngressTagTemplate gives the tag of an ingress that sets none.
	// +kubebuilder:default="tag:ingress-{namespace}.{name}"
	IngressTagTemplate TagTemplate `json:"ingressTagTemplate,omitempty"`
	// IngressHostnameTemplate gives the hostname of an ingress that sets none.
	// +kubebuilder:default="ingress-{namespace}-{name}"
	IngressHostnameTemplate HostnameTemplate `json:"ingressHostnameTemplate,omitempty"`
	// TagTemplate gives the tag of an egress that sets none.
	// +kubebuilder:default="tag:egress-{name}"
	TagTemplate TagTemplate `json:"tagTemplate,omitempty"`
	// HostnameTemplate gives the hostname of an egress that sets none.
	// +kubebuilder:default="egress-{name}"
	HostnameTemplate HostnameTemplate `json:"hostnameTemplate,omitempty"`
	// IngressTagAllowlist has globs, one of which an ingress's tag must match. {namespace} stands for
	// the ingress's own. Without it, the glob is ingressTagTemplate with * for {name}.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=128
	// +kubebuilder:validation:items:XValidation:rule=`self.matches('^tag:([a-z0-9._*?-]|[{]namespace[}])+$')`,message="must be a glob over tags, such as tag:{namespace}-*"
	IngressTagAllowlist []string `json:"ingressTagAllowlist,omitempty"`
	// TrustedNamespaces has globs. Whoever can read an ingress's key can join the tailnet with its tag.
	// So if the policy lets that tag reach other nodes, by allowing everything or through a wildcard
	// source, only an ingress in one of these namespaces gets its first key.
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:XValidation:rule=`self.matches('^[a-z0-9*?-]+$')`,message="must be a glob over namespaces, such as team-*"
	TrustedNamespaces []string `json:"trustedNamespaces,omitempty"`
	// Defaults fill in what an ingress leaves out.
	Defaults Defaults `json:"defaults,omitempty,omitzero"`
	// CA rotates the built-in CA, which signs for HTTP ingresses that have no other certificate source. With it,
	// the root is made at once. Without it, the root is made when the first ingress needs it.
	CA *CA `json:"ca,omitempty"`
	// DNS says which names ingresses get, and where they are published.
	DNS TailnetDNS `json:"dns,omitempty,omitzero"`
	// ReservedNetworks is address space that no site may claim.
	// +kubebuilder:validation:MaxItems=64
	// +listType=map
	// +listMapKey=name
	ReservedNetworks []ReservedNetwork `json:"reservedNetworks,omitempty"`
	// Policy says how the tailnet's policy is rendered, and whether it is written.
	// +kubebuilder:default={}
	Policy Policy `json:"policy,omitempty,omitzero"`
}

// URL is an http:// or https:// URL with no credentials, query or fragment.
// +kubebuilder:validation:MaxLength=2048
// +kubebuilder:validation:XValidation:rule=`self.matches('^https?://([A-Za-z0-9][A-Za-z0-9._-]*|[[][0-9A-Fa-f:.]+[]])(:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?(/[A-Za-z0-9._~%/-]*)?$') && isURL(self)`,message="must be an https:// or http:// URL with no credentials, query or fragment"
type URL = string

// TagTemplate is a tag with the placeholder {name}, and perhaps {namespace}.
// +kubebuilder:validation:MaxLength=128
// +kubebuilder:validation:XValidation:rule=`self.matches('^tag:([a-z]|[{]name(space)?[}])([a-z0-9._-]|[{]name(space)?[}])*$') && self.contains('{name}')`,message="must be a lower-case tag:name with {name} in it, and no other placeholder than {namespace}"
type TagTemplate = string

// HostnameTemplate is a DNS label with the placeholder {name}, and perhaps {namespace}.
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:XValidation:rule=`self.matches('^([a-z0-9]|[{]name(space)?[}])(-*([a-z0-9]|[{]name(space)?[}]))*$') && self.contains('{name}')`,message="must be a DNS label with {name} in it, and no other placeholder than {namespace}"
type HostnameTemplate = string

// NameTemplate is a DNS name with the placeholder {name}, and perhaps {namespace}. Its zone is the
// labels after the last one that has a placeholder.
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:XValidation:rule=`self.contains('{name}')`,message="must have {name} in it"
// +kubebuilder:validation:XValidation:rule=`self.matches('^(([a-z0-9]|[{]name(space)?[}])(-*([a-z0-9]|[{]name(space)?[}]))*[.])+[a-z0-9](-*[a-z0-9])*[.][a-z0-9](-*[a-z0-9])*$') && !self.matches('[a-z0-9-]{64}|[.][0-9]+$')`,message="must be a lower-case DNS name that ends in a literal zone of two labels or more, with no other placeholders than {name} and {namespace}"
type NameTemplate = string

// APISecretRef names a Headscale API key in a Secret.
type APISecretRef struct {
	// Name is the Secret's name.
	Name ObjectName `json:"name"`
	// Key is the entry in its data.
	// +kubebuilder:default=apiKey
	Key DataKey `json:"key,omitempty"`
}

// Headscale holds notes on the server.
type Headscale struct {
	// Version is for people. Compatibility is found out from the server's answers.
	// +kubebuilder:validation:MaxLength=64
	Version string `json:"version,omitempty"`
	// Ref must be empty.
	// +kubebuilder:validation:XValidation:rule=`self.size() == 0`,message="must be empty: Headscale is named by server"
	Ref string `json:"ref,omitempty"`
}

// Proxy holds the defaults of agent Pods.
type Proxy struct {
	// Image is the agent's image. Without it, agents use the controller's.
	Image Image `json:"image,omitempty"`
	// ImagePullSecrets names Secrets in each agent's own namespace. Without it, they are the controller's.
	// +kubebuilder:validation:MaxItems=16
	ImagePullSecrets []ObjectName `json:"imagePullSecrets,omitempty"`
	// Resources are those of each agent that has none of its own. They replace the controller's defaults whole.
	Resources *corev1.ResourceRequirements `json:"resources,omitempty"`
	// MTU is that of the agent's tunnel.
	// +kubebuilder:default=1280
	// +kubebuilder:validation:Minimum=576
	// +kubebuilder:validation:Maximum=1500
	MTU int32 `json:"mtu,omitempty"`
	// WireGuardPort is the UDP port on which each agent's Pod takes direct connections. Without it, an agent picks one.
	// +kubebuilder:validation:Minimum=1024
	// +kubebuilder:validation:Maximum=65535
	// +kubebuilder:validation:XValidation:rule=`self != 5353`,message="must not be 5353, on which a router's Pod answers DNS"
	WireGuardPort int32 `json:"wireguardPort,omitempty"`
	// TCPWindowKiB is the most that one TCP connection with a peer has under way in each direction.
	// A stream moves at most one window per round trip. Without it, each agent sizes it from its memory limit.
	// +kubebuilder:validation:Minimum=64
	// +kubebuilder:validation:Maximum=32768
	TCPWindowKiB int32 `json:"tcpWindowKiB,omitempty"`
	// ProbeInterval is how often an agent probes its backends or targets. 0s stops the probes.
	// +kubebuilder:default="5m"
	ProbeInterval Duration `json:"probeInterval,omitempty"`
	// AccessLog has ingresses and egresses log each request, connection and UDP flow, without queries or headers.
	// A change restarts nothing.
	AccessLog bool `json:"accessLog,omitempty"`
	// Env is added to the environment of agents, such as HTTPS_PROXY for the way to Headscale and the relays.
	// +kubebuilder:validation:MaxItems=32
	// +listType=map
	// +listMapKey=name
	Env []EnvVar `json:"env,omitempty"`
	// NodeSelector is passed to agent Pods.
	NodeSelector Labels `json:"nodeSelector,omitempty"`
	// Tolerations are passed to agent Pods.
	// +kubebuilder:validation:MaxItems=64
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
	// PriorityClassName is passed to agent Pods.
	PriorityClassName ObjectName `json:"priorityClassName,omitempty"`
	// PodLabels are added to agent Pods.
	PodLabels Labels `json:"podLabels,omitempty"`
	// PodAnnotations are added to agent Pods.
	// +kubebuilder:validation:MaxProperties=64
	// +kubebuilder:validation:XValidation:rule=`self.all(k, k.matches('^([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$'))`,message="keys must be annotation keys such as team or example.com/team"
	PodAnnotations map[string]string `json:"podAnnotations,omitempty"`
}

// Defaults fill in what an ingress leaves out.
type Defaults struct {
	// TLS is the certificate source of HTTP ingresses that name none.
	TLS DefaultTLS `json:"tls,omitempty,omitzero"`
}

// DefaultTLS is the certificate source of HTTP ingresses that name none.
type DefaultTLS struct {
	// IssuerRef names the cert-manager issuer. Without it, the built-in CA signs.
	IssuerRef *IssuerRef `json:"issuerRef,omitempty"`
}

// TailnetDNS says which names ingresses get, and where they are published.
// +kubebuilder:validation:XValidation:rule=`!has(self.ingressAliasTemplate) || has(self.ingressNameTemplate)`,message="needs ingressNameTemplate",fieldPath=".ingressAliasTemplate"
// +kubebuilder:validation:XValidation:rule=`!has(self.ingressAliasTemplate) || !has(self.ingressNameTemplate) || self.ingressAliasTemplate.endsWith(self.ingressNameTemplate.find('[.][^{}]+$'))`,message="must end in the same zone as ingressNameTemplate",fieldPath=".ingressAliasTemplate"
// +kubebuilder:validation:XValidation:rule=`!has(self.magicDNSDomain) || !has(self.ingressNameTemplate) || !('.' + self.magicDNSDomain).endsWith(self.ingressNameTemplate.find('[.][^{}]+$'))`,message="must lie outside the zone of ingressNameTemplate, because clients look up all names under it in MagicDNS",fieldPath=".magicDNSDomain"
type TailnetDNS struct {
	// MagicDNSDomain is Headscale's dns.base_domain. With it, an ingress is also served at its node's name in
	// MagicDNS, which is its hostname under this domain.
	MagicDNSDomain DNSName `json:"magicDNSDomain,omitempty"`
	// HostsConfigMap, in the controller's namespace, is where the names are published, in its entry "hosts".
	// Its entry "local-hosts" has only the aliases of egresses, for Pods.
	HostsConfigMap ObjectName `json:"hostsConfigMap,omitempty"`
	// IngressNameTemplate gives ingresses their DNS names. An HTTP expose without hosts needs it, or
	// magicDNSDomain.
	IngressNameTemplate NameTemplate `json:"ingressNameTemplate,omitempty"`
	// IngressAliasTemplate gives a second name to the exposes that ask for one.
	IngressAliasTemplate NameTemplate `json:"ingressAliasTemplate,omitempty"`
	// Domains let namespaces use other names than those that the templates give them.
	// +kubebuilder:validation:MaxItems=64
	// +listType=map
	// +listMapKey=name
	Domains []Domain `json:"domains,omitempty"`
}

// Domain is a DNS name that some namespaces may use, with every name under it.
type Domain struct {
	// Name is the domain, such as example.com.
	Name DNSName `json:"name"`
	// Namespaces has globs. Ingresses in those namespaces may use the domain.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9*?-]+$`
	Namespaces []string `json:"namespaces"`
	// Shared lets the Ingresses of these namespaces have paths on each other's hosts. The namespace that had a
	// host first runs its node, and so can see all of its traffic.
	Shared bool `json:"shared,omitempty"`
}

// ReservedNetwork is address space that no site may claim.
type ReservedNetwork struct {
	// Name appears in the message of a site that overlaps it.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:XValidation:rule=`!self.matches('[[:cntrl:]]')`,message="must be one line of text"
	Name string `json:"name"`
	// Prefixes are its networks.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	Prefixes []Prefix `json:"prefixes"`
}

// PolicyMode says whether the rendered policy is written to Headscale.
// +kubebuilder:validation:Enum=DryRun;Apply
type PolicyMode string

// The policy modes.
const (
	PolicyModeDryRun PolicyMode = "DryRun"
	PolicyModeApply  PolicyMode = "Apply"
)

// Policy says how the tailnet's policy is rendered. It is on when baseConfigMap is set.
// +kubebuilder:validation:XValidation:rule=`has(self.baseConfigMap) || !has(self.mode) || self.mode != 'Apply'`,message="must be set when mode is Apply, since nothing is written without a base policy",fieldPath=".baseConfigMap",reason=FieldValueRequired
// +kubebuilder:validation:XValidation:rule=`!has(self.baseConfigMap) || (has(self.tagOwners) && self.tagOwners.size() > 0)`,message="must not be empty when baseConfigMap is set",fieldPath=".tagOwners",reason=FieldValueRequired
// +kubebuilder:validation:XValidation:rule=`!has(self.baseConfigMap) || (has(self.routeApprovers) && self.routeApprovers.size() > 0)`,message="must not be empty when baseConfigMap is set",fieldPath=".routeApprovers",reason=FieldValueRequired
// +kubebuilder:validation:XValidation:rule=`!has(self.baseConfigMap) || !has(self.renderedConfigMap) || (self.renderedConfigMap != self.baseConfigMap && self.renderedConfigMap != self.baseConfigMap + '-previous')`,message="must be neither the base nor its -previous copy",fieldPath=".renderedConfigMap"
type Policy struct {
	// BaseConfigMap, in the controller's namespace, has the admin's own policy as HuJSON under the key policy.
	// +kubebuilder:validation:XValidation:rule=`self.size() <= 244`,message="must have at most 244 characters, to leave room for -rendered and -previous"
	BaseConfigMap ObjectName `json:"baseConfigMap,omitempty"`
	// RenderedConfigMap gets the render, for review. Without it, the name is the base's with -rendered.
	RenderedConfigMap ObjectName `json:"renderedConfigMap,omitempty"`
	// Mode is DryRun, which only renders, or Apply, which also writes Headscale and needs baseConfigMap.
	// +kubebuilder:default=DryRun
	Mode PolicyMode `json:"mode,omitempty"`
	// OverwriteHash lets the first write remove entries that Headscale has and the render lacks, or take
	// over from another writer. It must be the status.policy.liveHash of the policy that is to be overwritten.
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[0-9a-f]*$')`,message="must be a hash as status.policy.liveHash shows it"
	OverwriteHash string `json:"overwriteHash,omitempty"`
	// TagOwners own the generated tags.
	// +kubebuilder:validation:MaxItems=64
	TagOwners []Owner `json:"tagOwners,omitempty"`
	// RouteApprovers approve the routes that have no advertiser of their own.
	// +kubebuilder:validation:MaxItems=64
	RouteApprovers []Owner `json:"routeApprovers,omitempty"`
	// IngressSourceAllowlist has globs, one of which each entry of an ingress's allowFrom must match.
	// Without it, no source is allowed if baseConfigMap is set, and any source otherwise.
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:items:XValidation:rule=`self.matches(r'^[\pL\pN!#-+./:=?@^_|~-]+$')`,message="must be a glob over policy sources, such as group:*"
	// +kubebuilder:validation:items:XValidation:rule=`!self.matches('^(group|tag|autogroup):$')`,message="matches no source; to allow all of its kind, end it with *, as in group:*"
	// +kubebuilder:validation:items:XValidation:rule=`!self.matches('^[*?]+$')`,message="must not be a bare *, which would allow every source"
	IngressSourceAllowlist []string `json:"ingressSourceAllowlist,omitempty"`
}

// TailnetStatus is what the controller saw of Headscale and did to its policy.
type TailnetStatus struct {
	// ObservedGeneration is the generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions say what works, and what to do about what does not.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Controller says where the controller that wrote this status runs.
	Controller ControllerStatus `json:"controller,omitempty,omitzero"`
	// APIKeyExpiresAt is when the working API key runs out.
	APIKeyExpiresAt *metav1.Time `json:"apiKeyExpiresAt,omitempty"`
	// CA describes the root of the built-in CA, once there is one.
	CA *CAStatus `json:"ca,omitempty"`
	// Policy compares the render with what is live.
	Policy PolicyStatus `json:"policy,omitempty,omitzero"`
}

// ControllerStatus tells the command line where to look for the controller.
type ControllerStatus struct {
	// Namespace is the controller's own.
	Namespace string `json:"namespace,omitempty"`
	// Lease names the Lease there that it holds while it works. It is empty without leader election.
	Lease string `json:"lease,omitempty"`
}

// PolicyStatus compares the render with what is live. All hashes are of the canonical form.
type PolicyStatus struct {
	// RenderedHash is the hash of the latest render.
	RenderedHash string `json:"renderedHash,omitempty"`
	// AppliedHash is the hash of the last render that Headscale accepted.
	AppliedHash string `json:"appliedHash,omitempty"`
	// AppliedAt is when that was.
	AppliedAt *metav1.Time `json:"appliedAt,omitempty"`
	// LiveHash is the hash of the policy that Headscale has.
	LiveHash string `json:"liveHash,omitempty"`
	// Generated counts the entries that the objects imply.
	Generated GeneratedPolicy `json:"generated,omitempty,omitzero"`
	// Rejected lists the objects that are left out because Headscale refuses their entries.
	Rejected []RejectedObject `json:"rejected,omitempty"`
}

// GeneratedPolicy counts the policy entries that the objects imply.
type GeneratedPolicy struct {
	// Tags counts entries of tagOwners.
	// +optional
	Tags int32 `json:"tags"`
	// Grants counts grants.
	// +optional
	Grants int32 `json:"grants"`
	// Routes counts entries of autoApprovers.routes.
	// +optional
	Routes int32 `json:"routes"`
}

// RejectedObject is an object whose policy entries Headscale refuses.
type RejectedObject struct {
	// Kind is the object's kind.
	Kind string `json:"kind"`
	// Namespace is its namespace, if it has one.
	Namespace string `json:"namespace,omitempty"`
	// Name is its name.
	Name string `json:"name"`
	// Message is Headscale's objection.
	Message string `json:"message,omitempty"`
}
