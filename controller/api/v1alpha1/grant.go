package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// TailnetGrant lets people reach some hosts, an ingress or part of a site, for a while or for good, and resolve
// their names. Unless the Tailnet's policy is in Apply, that policy has to let their packets through.
// +kubebuilder:printcolumn:name=Tailnet,type=string,JSONPath=`.spec.tailnetRef.name`
// +kubebuilder:printcolumn:name=Sources,type=string,JSONPath=`.spec.sources`,priority=1
// +kubebuilder:printcolumn:name=Hosts,type=string,JSONPath=`.spec.target.hosts`,priority=1
// +kubebuilder:printcolumn:name=Expires,type=string,JSONPath=`.spec.expiresAt`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:path=tailnetgrants,scope=Cluster,categories=tailmoor
type TailnetGrant struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   TailnetGrantSpec   `json:"spec"`
	Status TailnetGrantStatus `json:"status,omitempty,omitzero"`
}

// TailnetGrantList is a list of TailnetGrant objects.
// +kubebuilder:object:root=true
type TailnetGrantList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []TailnetGrant `json:"items"`
}

// TailnetGrantSpec says who may reach what, and until when.
// +kubebuilder:validation:XValidation:rule=`has(self.ports) || !has(self.target) || has(self.target.hosts)`,message="must be set unless the target has hosts",fieldPath=".ports",reason=FieldValueRequired
type TailnetGrantSpec struct {
	// TailnetRef names the Tailnet whose policy gets the grant.
	TailnetRef NameRef `json:"tailnetRef"`
	// Sources are the groups and users that are let in.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:items:XValidation:rule=`self.matches(r'^(group:[A-Za-z0-9][A-Za-z0-9._/-]*|[\pL\pN_][\pL\pN!#-)+./:=@^_|~-]*@[\pL0-9.-]*)$')`,message="must be group:name or a user such as alice@, not a tag, autogroup or address"
	Sources []string `json:"sources"`
	// Target is what they may reach.
	Target GrantTarget `json:"target"`
	// Ports are the target's TCP ports. With hosts they are optional, and a number that is no TCP port of a host
	// stands for its UDP port. Without them, a host that has HTTP or TLS routes is opened on the ports of those
	// routes, and any other host on all of its ports.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	Ports []Port `json:"ports,omitempty"`
	// ExpiresAt is when the grant leaves the policy. Without it, the grant is permanent.
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`
	// Description is for people.
	// +kubebuilder:validation:MaxLength=1024
	Description string `json:"description,omitempty"`
}

// GrantTarget is some hosts, an ingress, or addresses of a site.
// +kubebuilder:validation:XValidation:rule=`[has(self.hosts), has(self.tag), has(self.prefixes)].exists_one(given, given)`,message="must have exactly one of hosts, tag and prefixes"
// +kubebuilder:validation:XValidation:rule=`has(self.hosts) || !has(self.__namespace__)`,message="needs hosts",fieldPath=".namespace"
type GrantTarget struct {
	// Hosts are published names, or names under a published wildcard. The grant opens every path of these and no
	// other name, even where a host or a route has a list of its own.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	// +listType=set
	Hosts []Host `json:"hosts,omitempty"`
	// Namespace must hold a host for the grant to open it. Without it, that is the namespace that held the host when
	// the grant first found it.
	Namespace DNSLabel `json:"namespace,omitempty"`
	// Tag is the tag of an ingress.
	Tag Tag `json:"tag,omitempty"`
	// Prefixes each lie inside a prefix of a site that has no conflict.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	Prefixes []Prefix `json:"prefixes,omitempty"`
}

// TailnetGrantStatus says whether a grant is in the live policy.
type TailnetGrantStatus struct {
	// ObservedGeneration is the generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions say what works, and what to do about what does not.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Hosts has each host that the grant has found, with the namespace that it was meant for.
	Hosts []GrantedHost `json:"hosts,omitempty"`
}

// GrantedHost is what a grant was meant for when it found a host.
type GrantedHost struct {
	// Name is one of spec.target.hosts.
	Name string `json:"name"`
	// Namespace must hold the host for the grant to open it.
	Namespace string `json:"namespace"`
	// Web is set once the host has had HTTP or TLS routes. From then on, its other ports need spec.ports.
	Web bool `json:"web,omitempty"`
}
