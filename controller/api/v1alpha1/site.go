package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// TailnetSite is a network behind subnet routers, whose routes the controller approves.
// +kubebuilder:printcolumn:name=Tailnet,type=string,JSONPath=`.spec.tailnetRef.name`
// +kubebuilder:printcolumn:name=Owner,type=string,JSONPath=`.spec.owner`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:path=tailnetsites,scope=Cluster,categories=tailmoor
type TailnetSite struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   TailnetSiteSpec   `json:"spec"`
	Status TailnetSiteStatus `json:"status,omitempty,omitzero"`
}

// TailnetSiteList is a list of TailnetSite objects.
// +kubebuilder:object:root=true
type TailnetSiteList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []TailnetSite `json:"items"`
}

// TailnetSiteSpec says which networks a site has, and who routes them.
type TailnetSiteSpec struct {
	// TailnetRef names the Tailnet that the site is part of.
	TailnetRef NameRef `json:"tailnetRef"`
	// Prefixes are the routes to approve.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	Prefixes []Prefix `json:"prefixes"`
	// AdvertisedBy picks the routers. Without it, the Tailnet's policy.routeApprovers do.
	AdvertisedBy AdvertisedBy `json:"advertisedBy,omitempty,omitzero"`
	// Owner is whom to ask about the site. Conflict messages name it.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule=`!self.matches('[[:cntrl:]]')`,message="must be one line of text"
	Owner string `json:"owner"`
	// Description is for people.
	// +kubebuilder:validation:MaxLength=1024
	Description string `json:"description,omitempty"`
}

// AdvertisedBy picks a site's routers.
type AdvertisedBy struct {
	// Tags pick every node that carries one of them.
	// +kubebuilder:validation:MaxItems=16
	Tags []Tag `json:"tags,omitempty"`
}

// TailnetSiteStatus is what a site holds, and what was seen of its routers.
type TailnetSiteStatus struct {
	// ObservedGeneration is the generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions say what works, and what to do about what does not.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Tailnet is the Tailnet in which the claims of this status are held.
	Tailnet string `json:"tailnet,omitempty"`
	// Prefixes are the networks that it holds.
	Prefixes []string `json:"prefixes,omitempty"`
	// RoutesAdvertised are the prefixes that one of its routers offers.
	RoutesAdvertised []string `json:"routesAdvertised,omitempty"`
	// RoutesApproved are those of them that Headscale has approved.
	RoutesApproved []string `json:"routesApproved,omitempty"`
}
