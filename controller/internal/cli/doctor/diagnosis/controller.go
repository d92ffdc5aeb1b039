package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/cli/inquiry"
)

// reportedController returns what the Tailnets' statuses say of their writer. It is empty for an earlier release.
func (s *Snapshot) reportedController() (reported v1alpha1.ControllerStatus) {
	for _, t := range s.Tailnets.Items {
		reported = cmp.Or(reported, t.Status.Controller)
	}
	return reported
}

// lease returns the one that was renewed last, since an earlier installation leaves its own behind, or nil.
func (s *Snapshot) lease() (last *coordinationv1.Lease) {
	namespace := s.reportedController().Namespace
	for _, lease := range pointers(s.Leases.Items) {
		renewed := lease.Spec.RenewTime
		if renewed != nil && (namespace == "" || lease.Namespace == namespace) &&
			(last == nil || renewed.After(last.Spec.RenewTime.Time)) {
			last = lease
		}
	}
	return last
}

// ControllerNamespace is empty unless a status or a Lease tells it.
func (s *Snapshot) ControllerNamespace() string {
	return cmp.Or(s.reportedController().Namespace, cmp.Or(s.lease(), &coordinationv1.Lease{}).Namespace)
}

func (s *Snapshot) diagnoseController(now time.Time) controller {
	c := controller{Namespace: s.ControllerNamespace()}
	gone := func(evidence string) {
		c.Problem = &finding{
			Link: LinkController, Reason: reasonNoLeader,
			Message: evidence + ", so the statuses below may be out of date; agents keep serving",
			Fix: fmt.Sprintf("See `kubectl -n %s get pods` and the controller's log, or install the chart again.",
				c.Namespace),
		}
	}
	deployments := slices.DeleteFunc(slices.Clone(s.Controllers.Items), func(d appsv1.Deployment) bool {
		return c.Namespace != "" && d.Namespace != c.Namespace
	})
	running := slices.ContainsFunc(deployments, func(d appsv1.Deployment) bool { return d.Status.ReadyReplicas > 0 })
	reported := slices.ContainsFunc(s.Tailnets.Items, func(t v1alpha1.Tailnet) bool {
		return t.Status.ObservedGeneration > 0
	})
	switch lease := s.lease(); {
	case lease != nil && inquiry.IsHeld(lease, now):
		c.Leader = *lease.Spec.HolderIdentity
	case lease != nil:
		gone("no controller has been at work since " + inquiry.Timestamp(lease.Spec.RenewTime.Time))
	case s.LeasesListed && s.reportedController().Lease != "":
		gone("the controller's Lease is gone")
	case running:
		// One without leader election holds no Lease.
		c.Namespace = deployments[0].Namespace
		c.Running = true
	case len(deployments) > 0 && reported:
		c.Namespace = deployments[0].Namespace
		gone("the controller's Deployment has no Pod that is ready")
	case s.LeasesListed && len(s.Leases.Items) == 0 && !reported:
		c.Warnings = []finding{{
			Link: LinkController, Reason: reasonNotStarted,
			Message: "there is no sign that a controller has started in this cluster",
			Fix: "See `kubectl get deployments,pods --all-namespaces " +
				"-l app.kubernetes.io/name=tailmoor,app.kubernetes.io/component=controller`, and their events. " +
				"Check that the cluster can pull the image.",
		}}
	}
	return c
}
