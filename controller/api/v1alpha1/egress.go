package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TailnetEgress is a tailnet node, or several replicas of one, through which Pods reach tailnet
// hosts. It belongs in the controller's namespace.
// +kubebuilder:printcolumn:name=Tag,type=string,JSONPath=`.status.tag`
// +kubebuilder:printcolumn:name=Hostname,type=string,JSONPath=`.status.hostname`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:validation:XValidation:rule=`self.metadata.name.size() <= 40 && !self.metadata.name.contains('.')`,message="must be a DNS label of at most 40 characters",fieldPath=".metadata.name"
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Replicas,type=string,JSONPath=`.status.readyReplicas`,priority=1
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:path=tailnetegresses,scope=Namespaced,categories=tailmoor
type TailnetEgress struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   TailnetEgressSpec   `json:"spec"`
	Status TailnetEgressStatus `json:"status,omitempty,omitzero"`
}

// TailnetEgressList is a list of TailnetEgress objects.
// +kubebuilder:object:root=true
type TailnetEgressList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []TailnetEgress `json:"items"`
}

// TailnetEgressSpec says which hosts can be reached, and from where.
type TailnetEgressSpec struct {
	// TailnetRef names the Tailnet to join.
	TailnetRef NameRef `json:"tailnetRef"`
	// Tag is the node's tag. Without it, the Tailnet's tagTemplate gives one.
	Tag Tag `json:"tag,omitempty"`
	// Hostname is the node's name. Without it, the Tailnet's hostnameTemplate gives one.
	Hostname DNSLabel `json:"hostname,omitempty"`
	// Image replaces the Tailnet's agent image.
	Image Image `json:"image,omitempty"`
	// Resources replace the Tailnet's, whole.
	Resources *corev1.ResourceRequirements `json:"resources,omitempty"`
	// Replicas is how many nodes carry the traffic. Each has its own Deployment and hostname, and the
	// Services lead to the ready ones. Without it there is one.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=8
	Replicas int32 `json:"replicas,omitempty"`
	// ConsumerNamespaces are the namespaces whose Pods may use the egress. The agents check each
	// caller's address, and a NetworkPolicy says the same. A single * admits every caller, which a
	// cluster needs if it masquerades the traffic to Services.
	// +kubebuilder:validation:XValidation:rule=`self.size() == 1 || !self.exists(n, n == '*')`,message="must not have '*' beside other entries"
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	ConsumerNamespaces []ConsumerNamespace `json:"consumerNamespaces"`
	// Targets each get a Service.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=50
	// +listType=map
	// +listMapKey=name
	Targets []Target `json:"targets"`
}

// ConsumerNamespace is the name of a namespace, or AnyConsumer.
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:XValidation:rule=`self.matches('^([*]|[a-z0-9]([a-z0-9-]*[a-z0-9])?)$')`,message="must be '*' or a DNS label: lower-case letters, digits and '-', with no '-' at either end"
type ConsumerNamespace = string

// AnyConsumer admits every caller that reaches an egress, whether it is a Pod or not.
const AnyConsumer = "*"

// Target is a port of a tailnet host.
type Target struct {
	// Name is the name of the target's Service.
	Name ServiceName `json:"name"`
	// Address is the host's IP address, or a name that MagicDNS or the tailnet's split DNS answers.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule=`isIP(self) || (self.matches('^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?([.][a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*$') && !self.matches('(^|[.])[0-9]+$'))`,message="must be one IPv4 or IPv6 address or a lower-case DNS name, not a prefix, URL or host:port"
	Address string `json:"address"`
	// Port is the host's port, and the Service's.
	Port Port `json:"port"`
	// Protocol is that of the port. Without it, it is TCP.
	Protocol Protocol `json:"protocol,omitempty"`
	// Aliases are further names under which Pods find the target's Service. One may be the name of the
	// ingress that the target leads to, which keeps that name on the tailnet.
	// +kubebuilder:validation:MaxItems=16
	Aliases []DNSName `json:"aliases,omitempty"`
}

// TailnetEgressStatus is what an egress holds, and what was seen of its agent.
type TailnetEgressStatus struct {
	// ObservedGeneration is the generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// ServedGeneration is the last generation that every replica was seen to serve, with an agent that checks
	// its callers.
	ServedGeneration int64 `json:"servedGeneration,omitempty"`
	// Conditions say what works, and what to do about what does not.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Tailnet is the Tailnet in which the claims of this status are held.
	Tailnet string `json:"tailnet,omitempty"`
	// Tag is the tag that it holds.
	Tag string `json:"tag,omitempty"`
	// Hostname is the node name that it holds.
	Hostname string `json:"hostname,omitempty"`
	// Aliases are the DNS names that it holds.
	Aliases []string `json:"aliases,omitempty"`
	// NodeID is Headscale's id of the node.
	NodeID string `json:"nodeId,omitempty"`
	// TailnetIPs are the node's addresses.
	TailnetIPs []string `json:"tailnetIps,omitempty"`
	// Replicas has an entry for each replica, if there are several. The fields above describe the first.
	Replicas []ReplicaStatus `json:"replicas,omitempty"`
	// ReadyReplicas says how many of several replicas are ready, such as 1/2.
	ReadyReplicas string `json:"readyReplicas,omitempty"`
	// Targets has an entry for each target.
	Targets []TargetStatus `json:"targets,omitempty"`
}

// TargetStatus is what was seen of one target.
type TargetStatus struct {
	// Name is the target's name.
	Name string `json:"name"`
	// ListenPort is the agent's port behind the Service.
	ListenPort int32 `json:"listenPort,omitempty"`
	// Route is the prefix that covers the address.
	Route string `json:"route,omitempty"`
	// Present says whether the agent has a route to the address, once that is known.
	Present *bool `json:"present,omitempty"`
	// Reachable is the result of the last probe, if there was one.
	Reachable *bool `json:"reachable,omitempty"`
	// Reason says what is wrong with it.
	Reason string `json:"reason,omitempty"`
}
