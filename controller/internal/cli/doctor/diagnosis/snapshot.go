package diagnosis

import (
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/cli/inquiry"
	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/translator"
)

// A Snapshot is what was read of a cluster.
type Snapshot struct {
	inquiry.Objects
	Sites    v1alpha1.TailnetSiteList
	Egresses v1alpha1.TailnetEgressList
	// Access has the same objects by Tailnet, with their envelopes and the copy of Headscale.
	Access []*inquiry.Tailnet
	// Controllers are the Deployments that have [plan.ControllerLabels].
	Controllers appsv1.DeploymentList
	Leases      coordinationv1.LeaseList
	// LeasesListed is false if the user may not list Leases.
	LeasesListed bool
	// Translated is what the standard kinds come to.
	Translated translator.Result
	// GatewayObjects are those of Gateway API, and the Namespaces. GatewaysHidden means that some kind is missing.
	GatewayObjects []manifest.Object
	GatewaysHidden bool
	// Services has the backends of ingresses that can't reach one.
	Services map[types.NamespacedName]*inquiry.Service
	Upgrade  Upgrade

	// nodes has those of Translated, once one was looked up.
	nodes map[plan.Ref]translator.Node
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
