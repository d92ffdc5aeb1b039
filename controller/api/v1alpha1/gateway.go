package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// TailnetGateway is a subnet router that also answers the tailnet's DNS zone.
// +kubebuilder:validation:XValidation:rule=`self.metadata.name.matches('^[a-z]') || (!has(self.spec.service) && has(self.spec.dns.serviceName))`,message="must start with a letter, since Services are named after it",fieldPath=".metadata.name"
// +kubebuilder:validation:XValidation:rule=`!has(self.spec.service) || !has(self.spec.dns.serviceName) || self.spec.dns.serviceName != self.metadata.name`,message="must differ from the router's name, which the LoadBalancer Service has",fieldPath=".spec.dns.serviceName"
// +kubebuilder:printcolumn:name=Hostname,type=string,JSONPath=`.spec.hostname`
// +kubebuilder:printcolumn:name=Suspended,type=boolean,JSONPath=`.spec.suspend`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:validation:XValidation:rule=`self.metadata.name.size() <= 40 && !self.metadata.name.contains('.')`,message="must be a DNS label of at most 40 characters",fieldPath=".metadata.name"
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Replicas,type=string,JSONPath=`.status.readyReplicas`,priority=1
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:path=tailnetgateways,scope=Cluster,categories=tailmoor
type TailnetGateway struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   TailnetGatewaySpec   `json:"spec"`
	Status TailnetGatewayStatus `json:"status,omitempty,omitzero"`
}

// TailnetGatewayList is a list of TailnetGateway objects.
// +kubebuilder:object:root=true
type TailnetGatewayList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []TailnetGateway `json:"items"`
}

// DeletionPolicy says what deleting a router does to the things that were made for it.
// +kubebuilder:validation:Enum=Retain;Delete
type DeletionPolicy string

// The deletion policies.
const (
	DeletionPolicyRetain DeletionPolicy = "Retain"
	DeletionPolicyDelete DeletionPolicy = "Delete"
)

// TailnetGatewaySpec says what a router routes and answers.
type TailnetGatewaySpec struct {
	// TailnetRef names the Tailnet to join.
	TailnetRef NameRef `json:"tailnetRef"`
	// Suspend stops the controller from creating or changing anything. It does not stop a running Pod.
	// +kubebuilder:default=true
	Suspend *bool `json:"suspend,omitempty"`
	// DeletionPolicy is Retain, which leaves the router serving, or Delete.
	// +kubebuilder:default=Retain
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
	// Hostname is the node's name.
	Hostname DNSLabel `json:"hostname"`
	// Tags are the node's tags.
	// +kubebuilder:default={"tag:fabric"}
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	Tags []Tag `json:"tags,omitempty"`
	// StateSecretRef names the Secret that the controller creates for the node's identity. Without it,
	// the name is the router's with -state.
	StateSecretRef *NameRef `json:"stateSecretRef,omitempty"`
	// AuthKeySecretRef names the admin's own pre-auth key. Without it, the controller mints one.
	AuthKeySecretRef *AuthKeySecretRef `json:"authKeySecretRef,omitempty"`
	// Image replaces the Tailnet's agent image. It must be a Tailmoor image, and not Tailscale's own.
	Image Image `json:"image,omitempty"`
	// Replicas is how many nodes offer the routes. Headscale sends traffic to one, and the others stand by.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=8
	Replicas int32 `json:"replicas,omitempty"`
	// Routes are what the node advertises.
	Routes GatewayRoutes `json:"routes"`
	// Service asks for a LoadBalancer Service in front of the DNS server.
	Service *GatewayService `json:"service,omitempty"`
	// DNS is what the node answers.
	DNS GatewayDNS `json:"dns"`
}

// Suspended reports whether the router is suspended, as it is unless suspend is false.
func (s *TailnetGatewaySpec) Suspended() bool { return s.Suspend == nil || *s.Suspend }

// AuthKeySecretRef names a pre-auth key in a Secret of the controller's namespace.
type AuthKeySecretRef struct {
	// Name is the Secret's name.
	Name ObjectName `json:"name"`
	// Key is the entry in its data.
	// +kubebuilder:default=TS_AUTHKEY
	Key DataKey `json:"key,omitempty"`
}

// GatewayRoutes are what a router advertises.
type GatewayRoutes struct {
	// LAN lists the networks to route.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:XValidation:rule=`!isCIDR(self) || cidr(self).prefixLength() == 0 || !(cidr('100.64.0.0/10').containsIP(cidr(self).ip()) || cidr(self).containsIP('100.64.0.0') || cidr('fd7a:115c:a1e0::/48').containsIP(cidr(self).ip()) || cidr(self).containsIP('fd7a:115c:a1e0::'))`,message="must not overlap the tailnet's own ranges, 100.64.0.0/10 and fd7a:115c:a1e0::/48"
	LAN []Prefix `json:"lan"`
	// AdvertiseEgressTargets adds a host route for each egress target that nothing else covers. Turn
	// it on only if the router's own network leads to those very hosts.
	// +kubebuilder:default=false
	AdvertiseEgressTargets *bool `json:"advertiseEgressTargets,omitempty"`
}

// GatewayService is the LoadBalancer Service in front of a router's DNS server.
// +kubebuilder:validation:XValidation:rule=`!isIP(self.loadBalancerIP) || !isCIDR(self.tailnetLBCIDR) || cidr(self.tailnetLBCIDR).containsIP(self.loadBalancerIP)`,message="must lie in tailnetLBCIDR",fieldPath=".loadBalancerIP"
type GatewayService struct {
	// LoadBalancerIP is the Service's IPv4 address.
	// +kubebuilder:validation:MaxLength=39
	// +kubebuilder:validation:XValidation:rule=`isIP(self) && ip(self).family() == 4`,message="must be an IPv4 address"
	LoadBalancerIP string `json:"loadBalancerIP"`
	// TailnetLBCIDR is the load balancer's range, which the router advertises.
	TailnetLBCIDR Prefix `json:"tailnetLBCIDR"`
	// PoolLabels are set on the Service, for a load balancer that picks its pool by label.
	PoolLabels Labels `json:"poolLabels,omitempty"`
	// LoadBalancerClass picks the load balancer.
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:XValidation:rule=`self.matches('^([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$')`,message="must be a class name such as example.com/internal"
	LoadBalancerClass string `json:"loadBalancerClass,omitempty"`
}

// GatewayDNS is what a router's DNS server answers, and where.
// +kubebuilder:validation:XValidation:rule=`!has(self.staticRecords) || self.staticRecords.all(r, r.name == self.zone || r.name.endsWith('.' + self.zone) || !r.name.endsWith('.' + self.zone.find('[^.]+$')))`,message="each name must be relative, such as api, or a full name under dns.zone",fieldPath=".staticRecords"
// +kubebuilder:validation:XValidation:rule=`!has(self.staticRecords) || self.staticRecords.all(r, !has(r.target) || (r.name != '@' && r.name != self.zone))`,message="the zone itself can have an address but no target",fieldPath=".staticRecords"
// +kubebuilder:validation:XValidation:rule=`!has(self.staticRecords) || self.staticRecords.all(r, r.name == '@' || r.name == self.zone || r.name.endsWith('.' + self.zone) || r.name.size() + self.zone.size() < 253)`,message="a name must have at most 253 characters with the zone",fieldPath=".staticRecords"
// +kubebuilder:validation:XValidation:rule=`!has(self.staticRecords) || self.staticRecords.all(a, a.name == self.zone || a.name.endsWith('.' + self.zone) || [a.name + '.' + self.zone].all(full, self.staticRecords.all(b, b.name != full || !(has(a.target) || has(b.target)))))`,message="a name that has a target (a CNAME) can have no other record, in either spelling",fieldPath=".staticRecords"
// +kubebuilder:validation:XValidation:rule=`!has(self.extraZones) || self.extraZones.all(z, z.zone != self.zone)`,message="must not repeat dns.zone",fieldPath=".extraZones"
// +kubebuilder:validation:XValidation:rule=`!has(self.aliasZones) || self.aliasZones.all(a, a != self.zone && (!has(self.extraZones) || self.extraZones.all(z, z.zone != a)))`,message="must not repeat dns.zone or one of dns.extraZones",fieldPath=".aliasZones"
type GatewayDNS struct {
	// Zone is answered with authority, from the Tailnet's hosts and the static records.
	Zone DNSName `json:"zone"`
	// Address is a fixed address for split DNS. The router advertises it and answers it itself.
	// +kubebuilder:validation:XValidation:rule=`!isIP(self) || ip(self).isGlobalUnicast()`,message="must be a unicast address that can be routed: not loopback, link-local, multicast or unspecified"
	Address Address `json:"address,omitempty"`
	// AllowFrom lists who may query.
	// +kubebuilder:validation:MaxItems=64
	AllowFrom []Source `json:"allowFrom,omitempty"`
	// ServiceName names the Service that Pods query. Without it, the name is the router's with -dns.
	ServiceName ServiceName `json:"serviceName,omitempty"`
	// ServiceClusterIP fixes that Service's address.
	ServiceClusterIP Address `json:"serviceClusterIP,omitempty"`
	// StaticRecords are A, AAAA and CNAME records of the zone. No ingress can claim their names.
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:XValidation:rule=`self.all(a, !has(a.target) || self.exists_one(b, b.name == a.name))`,message="a name that has a target (a CNAME) can have no other record"
	StaticRecords []StaticRecord `json:"staticRecords,omitempty"`
	// WildcardAddress answers the names of the zone that have no record.
	WildcardAddress Address `json:"wildcardAddress,omitempty"`
	// ExtraZones are answered from the hosts first, and else forwarded.
	// +kubebuilder:validation:MaxItems=32
	// +listType=map
	// +listMapKey=zone
	ExtraZones []ExtraZone `json:"extraZones,omitempty"`
	// AliasZones are answered from the hosts alone.
	// +kubebuilder:validation:MaxItems=32
	// +listType=set
	AliasZones []DNSName `json:"aliasZones,omitempty"`
	// Image is accepted and not used: the agent is the DNS server.
	Image Image `json:"image,omitempty"`
}

// StaticRecord is an A, AAAA or CNAME record.
// +kubebuilder:validation:XValidation:rule=`has(self.address) != has(self.target)`,message="must have exactly one of address and target"
type StaticRecord struct {
	// Name is relative to the zone, such as api, or a full name that ends in the zone. @ is the zone itself.
	Name RecordName `json:"name"`
	// Address makes it an A or AAAA record.
	Address Address `json:"address,omitempty"`
	// Target makes it a CNAME record. One without a dot is relative to the zone, and @ is the zone itself.
	Target RecordName `json:"target,omitempty"`
}

// RecordName is a lower-case DNS name with no trailing dot, or @.
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:XValidation:rule=`self == '@' || (self.matches('^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?([.][a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*$') && !self.matches('[.][0-9]+$'))`,message="must be @ or a lower-case DNS name, with no wildcard or trailing dot, and not an address"
type RecordName = string

// ExtraZone is a zone that other resolvers answer.
type ExtraZone struct {
	// Zone is the zone's name.
	Zone DNSName `json:"zone"`
	// Upstreams are the resolvers: IP addresses, each with a port if it is not 53.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:validation:items:MaxLength=47
	// +kubebuilder:validation:items:XValidation:rule=`isIP(self) || (self.matches('^([0-9.]+|[[][0-9A-Fa-f]*:[0-9A-Fa-f:]+[]]):([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])$') && isIP(self.find(self.startsWith('[') ? '[0-9A-Fa-f:]+' : '[0-9.]+')))`,message="must be an IP address with an optional port, such as 10.0.0.53, 10.0.0.53:5353 or [fd00::53]:5353"
	Upstreams []string `json:"upstreams"`
}

// TailnetGatewayStatus is what a router holds, and what was seen of its node.
type TailnetGatewayStatus struct {
	// ObservedGeneration is the generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions say what works, and what to do about what does not.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Tailnet is the Tailnet in which the claims of this status are held.
	Tailnet string `json:"tailnet,omitempty"`
	// Hostname is the node name that it holds.
	Hostname string `json:"hostname,omitempty"`
	// Tags are the tags that it holds.
	Tags []string `json:"tags,omitempty"`
	// NodeID is Headscale's id of the node.
	NodeID string `json:"nodeId,omitempty"`
	// MachineKey is the node's public key, which tells it from one with the same id on another server.
	MachineKey string `json:"machineKey,omitempty"`
	// MintedKey tells which pre-auth key the controller has asked for. It holds no part of the key.
	MintedKey *MintedKey `json:"mintedKey,omitempty"`
	// IPv4 is the node's tailnet address.
	IPv4 string `json:"ipv4,omitempty"`
	// ServiceIP is the address that the load balancer gave its Service.
	ServiceIP string `json:"serviceIP,omitempty"`
	// RoutesAdvertised are the routes that the node offers.
	RoutesAdvertised []string `json:"routesAdvertised,omitempty"`
	// RoutesApproved are those of them that Headscale has approved.
	RoutesApproved []string `json:"routesApproved,omitempty"`
	// DNSAddresses are where peers can query it.
	DNSAddresses []string `json:"dnsAddresses,omitempty"`
	// SplitDNS has the resolvers of each zone in Headscale's dns.nameservers.split, as its agent was last told.
	SplitDNS map[string][]string `json:"splitDNS,omitempty"`
	// Replicas has an entry for each replica, if there are several. The fields above describe the first.
	// +listType=map
	// +listMapKey=number
	Replicas []GatewayReplicaStatus `json:"replicas,omitempty"`
	// ReadyReplicas says how many of several replicas are ready, such as 1/2.
	ReadyReplicas string `json:"readyReplicas,omitempty"`
	// Applied is what its agents were last given. The policy keeps to it while the router is not updated.
	Applied *GatewayApplied `json:"applied,omitempty"`
}

// Replica returns what the status has of the replica with this number.
func (s *TailnetGatewayStatus) Replica(number int32) GatewayReplicaStatus {
	record := GatewayReplicaStatus{Number: number}
	for _, listed := range s.Replicas {
		if listed.Number == number {
			record = listed
		}
	}
	if number == 1 {
		record.Hostname = s.Hostname
		record.NodeID = s.NodeID
		record.MachineKey = s.MachineKey
		record.MintedKey = s.MintedKey
		record.IPv4 = s.IPv4
	}
	return record
}

// GatewayReplicaStatus is what one replica of a router holds, and what was seen of it.
type GatewayReplicaStatus struct {
	// Number is 1 for the first replica.
	Number int32 `json:"number"`
	// Hostname is the node name that it holds.
	Hostname string `json:"hostname,omitempty"`
	// NodeID is Headscale's id of its node.
	NodeID string `json:"nodeId,omitempty"`
	// MachineKey is its node's public key.
	MachineKey string `json:"machineKey,omitempty"`
	// MintedKey tells which pre-auth key the controller has asked for. It holds no part of the key.
	MintedKey *MintedKey `json:"mintedKey,omitempty"`
	// IPv4 is its node's tailnet address.
	IPv4 string `json:"ipv4,omitempty"`
	// Primary means that Headscale sends it the traffic of some route.
	Primary bool `json:"primary,omitempty"`
	// Ready says whether it routes and answers as planned, or stands by to.
	Ready bool `json:"ready"`
	// Reason says why it does not.
	Reason string `json:"reason,omitempty"`
	// Leaving means that its removal has begun. That is finished even if it is wanted again.
	Leaving bool `json:"leaving,omitempty"`
}

// GatewayApplied is the part of a router's configuration that the policy depends on.
type GatewayApplied struct {
	// Routes are those to advertise.
	Routes []string `json:"routes,omitempty"`
	// DNSAddresses are those to answer, besides the nodes' own.
	DNSAddresses []string `json:"dnsAddresses,omitempty"`
}

// MintedKey identifies a pre-auth key in Headscale's list.
type MintedKey struct {
	// ExpiresAt is written before the key is asked for, so that one whose answer was lost can be found.
	ExpiresAt metav1.MicroTime `json:"expiresAt"`
	// Fingerprint is a digest of the key's id and prefix, once Headscale has answered.
	Fingerprint string `json:"fingerprint,omitempty"`
}
