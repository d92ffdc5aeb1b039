package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	// Group is the API group of every kind in this package.
	Group = "tsunaro.io"
	// LegacyGroup is where Tailnet, TailnetIngress and TailnetEgress once lived.
	LegacyGroup = "tailnet.this-is-fine.io"
)

// The kinds of the API.
const (
	KindTailnet        = "Tailnet"
	KindTailnetIngress = "TailnetIngress"
	KindTailnetEgress  = "TailnetEgress"
	KindTailnetSite    = "TailnetSite"
	KindTailnetGateway = "TailnetGateway"
	KindTailnetGrant   = "TailnetGrant"
)

// GroupVersion is the group and version of every kind in this package.
var GroupVersion = schema.GroupVersion{Group: Group, Version: "v1alpha1"}

// AddToScheme registers every kind and its list.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion,
		&Tailnet{}, &TailnetList{},
		&TailnetIngress{}, &TailnetIngressList{},
		&TailnetEgress{}, &TailnetEgressList{},
		&TailnetSite{}, &TailnetSiteList{},
		&TailnetGateway{}, &TailnetGatewayList{},
		&TailnetGrant{}, &TailnetGrantList{},
	)
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
