package v1alpha1

// Each alias here gives one admission rule a name, so that all fields of a sort share it. To Go
// code they are plain strings and numbers.
//
// No rule compares two ip or cidr values with ==, whose cost Kubernetes 1.31 takes to be unbounded.

// Port is a TCP or UDP port.
// +kubebuilder:validation:Minimum=1
// +kubebuilder:validation:Maximum=65535
type Port = int32

// Tag is a tag that a node can carry, such as tag:web.
// +kubebuilder:validation:MaxLength=128
// +kubebuilder:validation:XValidation:rule=`self.matches('^tag:[a-z][a-z0-9._-]*$')`,message="must look like tag:name, where the name is a lower-case letter and then lower-case letters, digits, '-', '_' or '.'"
type Tag = string

// Owner is a user, group or tag that the policy lets own a tag or approve a route.
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:XValidation:rule=`self.matches(r'^((tag|group):[A-Za-z0-9][A-Za-z0-9._@/-]*|[\pL\pN_][\pL\pN!#-)+./:=@^_|~-]*@[\pL0-9.-]*)$')`,message="must be group:name, tag:name or a user such as alice@"
type Owner = string

// Source is whoever a grant admits: a user, group, tag, autogroup, host, address or prefix.
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:XValidation:rule=`self.matches(r'^([*]|(tag|group|autogroup):[A-Za-z0-9][A-Za-z0-9._@/-]*|[\pL\pN_][\pL\pN!#-)+./:=@^_|~-]*@[\pL0-9.-]*|[A-Za-z0-9][A-Za-z0-9._-]*)$') || isIP(self) || (isCIDR(self) && cidr(self).prefixLength() > 0 && string(cidr(self).masked()) == self)`,message="must be a policy source: group:name, tag:name, autogroup:name, a user such as alice@, a host's name, an address, or a masked prefix other than a default route"
type Source = string

// Prefix is a masked IPv4 or IPv6 network other than a default route, such as 10.0.0.0/24.
// +kubebuilder:validation:MaxLength=43
// +kubebuilder:validation:XValidation:rule=`isCIDR(self)`,message="must be an IPv4 or IPv6 prefix such as 10.0.0.0/24"
// +kubebuilder:validation:XValidation:rule=`!isCIDR(self) || cidr(self.find('^[^/]+') + (self.contains(':') ? '/128' : '/32')).containsIP(cidr(self).masked().ip())`,message="must be masked: 10.0.0.0/24, not 10.0.0.5/24"
// +kubebuilder:validation:XValidation:rule=`!isCIDR(self) || cidr(self).prefixLength() > 0`,message="must not be a default route"
type Prefix = string

// Address is one IPv4 or IPv6 address.
// +kubebuilder:validation:MaxLength=39
// +kubebuilder:validation:XValidation:rule=`isIP(self)`,message="must be one IPv4 or IPv6 address"
type Address = string

// DNSLabel is one lower-case label of a DNS name.
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z0-9]([a-z0-9-]*[a-z0-9])?$')`,message="must be a DNS label: lower-case letters, digits and '-', with no '-' at either end"
type DNSLabel = string

// DNSName is a lower-case DNS name with no trailing dot.
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?([.][a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*$') && !self.matches('(^|[.])[0-9]+$')`,message="must be a lower-case DNS name, with no wildcard or trailing dot, and not an address"
type DNSName = string

// ServiceName is the name of a Service.
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z]([a-z0-9-]*[a-z0-9])?$')`,message="must be a DNS-1035 label: lower-case letters, digits and '-', starting with a letter and not ending in '-'"
type ServiceName = string

// ObjectName is the name of a Kubernetes object.
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z0-9]([a-z0-9-]*[a-z0-9])?([.][a-z0-9]([a-z0-9-]*[a-z0-9])?)*$')`,message="must be an object's name: lower-case letters, digits, '-' and '.', starting and ending with a letter or digit"
type ObjectName = string

// DataKey is a key of a Secret or ConfigMap.
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:XValidation:rule=`self.matches('^[A-Za-z0-9._-]+$') && self != '.' && !self.startsWith('..')`,message="must be a data key: letters, digits, '-', '_' and '.', not '.' alone and not starting with '..'"
type DataKey = string

// Image is a container image reference.
// +kubebuilder:validation:MaxLength=512
// +kubebuilder:validation:XValidation:rule=`self.matches('^[A-Za-z0-9][A-Za-z0-9._/:@+-]*$')`,message="must be an image reference such as registry.example.com/agent:1.2"
type Image = string

// Labels are Kubernetes labels.
// +kubebuilder:validation:MaxProperties=64
// +kubebuilder:validation:XValidation:rule=`self.all(k, k.matches('^([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$'))`,message="keys must be label keys such as team or example.com/team"
// +kubebuilder:validation:XValidation:rule=`self.all(k, self[k].matches('^([A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?)?$'))`,message="values must be label values: at most 63 letters, digits, '-', '_' and '.', starting and ending with a letter or digit"
type Labels map[string]string

// Protocol is the transport protocol of a port.
// +kubebuilder:validation:Enum=TCP;UDP
type Protocol string

// The protocols of a port. An absent one is TCP.
const (
	ProtocolTCP Protocol = "TCP"
	ProtocolUDP Protocol = "UDP"
)

// NameRef names another object.
type NameRef struct {
	// Name is the object's name.
	Name ObjectName `json:"name"`
}

// KeyRef names one key of a ConfigMap.
type KeyRef struct {
	// Name is the ConfigMap's name.
	Name ObjectName `json:"name"`
	// Key is the entry in its data.
	Key DataKey `json:"key"`
}

// CertManagerGroup is the API group of cert-manager's own kinds.
const CertManagerGroup = "cert-manager.io"

// IssuerRef names a cert-manager issuer.
// +kubebuilder:validation:XValidation:rule=`self.group != 'cert-manager.io' || self.kind in ['Issuer', 'ClusterIssuer']`,message="kind must be Issuer or ClusterIssuer, unless group names an external issuer's API group"
type IssuerRef struct {
	// Name is the issuer's name.
	Name ObjectName `json:"name"`
	// Kind is Issuer, in the ingress's namespace, ClusterIssuer, or an external issuer's kind.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[A-Z][A-Za-z0-9]*$')`,message="must be a kind such as ClusterIssuer"
	// +kubebuilder:default=Issuer
	Kind string `json:"kind,omitempty"`
	// Group is cert-manager.io, or an external issuer's API group, such as awspca.cert-manager.io.
	// +kubebuilder:default=cert-manager.io
	Group DNSName `json:"group,omitempty"`
}
