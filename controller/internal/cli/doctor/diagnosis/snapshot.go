package diagnosis

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/translator"
)

// A Snapshot is what was read of a cluster.
type Snapshot struct {
	Tailnets  v1alpha1.TailnetList
	Routers   v1alpha1.TailnetGatewayList
	Sites     v1alpha1.TailnetSiteList
	Ingresses v1alpha1.TailnetIngressList
	Egresses  v1alpha1.TailnetEgressList
	Grants    v1alpha1.TailnetGrantList
	Leases    coordinationv1.LeaseList
	// LeasesListed is false if the user may not list Leases.
	LeasesListed bool
	// Translated is what the standard kinds come to.
	Translated translator.Result
	// GatewayObjects are those of Gateway API, and the Namespaces. GatewaysHidden means that some kind is missing.
	GatewayObjects []manifest.Object
	GatewaysHidden bool
	// Services has the backends of ingresses that can't reach one.
	Services map[types.NamespacedName]Service
	Upgrade  Upgrade
	// Hidden has the kinds that the user may not list, and Namespace the only one that was read.
	Hidden    []string
	Namespace string

	// nodes has those of Translated, once one was looked up.
	nodes map[plan.Ref]translator.Node
}

// A Service has no object if there is none of that name.
type Service struct {
	Object    *corev1.Service
	Endpoints []discoveryv1.EndpointSlice
}

// An Upgrade is what was read about agents that do not check their callers yet.
type Upgrade struct {
	// Pending has the ingresses and egresses with such an agent.
	Pending map[plan.Ref]bool
	// Tailnets has the input of a plan for each Tailnet that could be read.
	Tailnets map[string]TailnetInput
}

// A TailnetInput is what the plan of one Tailnet is made from.
type TailnetInput struct {
	Objects  plan.Objects
	Observed plan.Observed
	// Unread is why Headscale could not be asked.
	Unread error
}

// HasPending reports whether an ingress of the Tailnet has an agent that does not check its callers.
func (s *Snapshot) HasPending(tailnet string) bool {
	for i := range s.Ingresses.Items {
		if in := &s.Ingresses.Items[i]; in.Spec.TailnetRef.Name == tailnet && s.Upgrade.Pending[ingressRef(in)] {
			return true
		}
	}
	return false
}

func ingressRef(in *v1alpha1.TailnetIngress) plan.Ref {
	return plan.Ref{Kind: v1alpha1.KindTailnetIngress, Namespace: in.Namespace, Name: in.Name}
}

func pointers[T any](items []T) (all []*T) {
	for i := range items {
		all = append(all, &items[i])
	}
	return all
}

// LeaseNamespace is that of the controller's Lease, if one was seen.
func (s *Snapshot) LeaseNamespace() string {
	return diagnoseController(s.Leases.Items, time.Time{}).Namespace
}

// PlanObjects returns those of the objects that a plan of the ingresses needs.
func (s *Snapshot) PlanObjects() plan.Objects {
	return plan.Objects{
		Tailnets:   pointers(s.Tailnets.Items),
		Ingresses:  pointers(s.Ingresses.Items),
		Routings:   s.Translated.Routings(),
		Grants:     pointers(s.Grants.Items),
		ConfigMaps: map[string]map[string]string{},
	}
}
