package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// TailnetGrant lets people reach an ingress or part of a site, for a while or for good. It needs a
// Tailnet whose policy is in Apply.
// +kubebuilder:printcolumn:name=Tailnet,type=string,JSONPath=`.spec.tailnetRef.name`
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
	// Ports are the target's TCP ports.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	Ports []Port `json:"ports"`
	// ExpiresAt is when the grant leaves the policy. Without it, the grant is permanent.
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`
	// Description is for people.
	// +kubebuilder:validation:MaxLength=1024
	Description string `json:"description,omitempty"`
}

// GrantTarget is an ingress, or addresses of a site.
// +kubebuilder:validation:XValidation:rule=`has(self.tag) != has(self.prefixes)`,message="must have exactly one of tag and prefixes"
type GrantTarget struct {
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
}
