package routerstatus

import (
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routerstate"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

func TestTheReplicasAreSummedUp(t *testing.T) {
	blocked := func(reason string) Outcome { return Outcome{Blocker: condition.Because(reason, "why")} }
	gone := blocked(v1alpha1.ReasonDeleting)
	gone.Gone = true
	for name, c := range map[string]struct {
		replicas      int32
		second        Outcome
		reason, ready string
		listed        int
	}{
		"both are ready": {2, Outcome{}, "", "2/2", 2},
		"one is blocked": {2, blocked(v1alpha1.ReasonFreshBlocked), v1alpha1.ReasonFreshBlocked, "1/2", 2},
		"one is leaving": {1, blocked(v1alpha1.ReasonDeleting), "", "", 2},
		"one has gone":   {1, gone, "", "", 0},
	} {
		object := &v1alpha1.TailnetGateway{}
		object.Spec.Replicas = c.replicas
		object.Status.Replicas = []v1alpha1.GatewayReplicaStatus{{Number: 1}, {Number: 2}}
		got := Of(routerstate.New(object), []Outcome{{}, c.second}, time.Time{})
		if got.Conditions.Failure(v1alpha1.ConditionReady).Reason != c.reason ||
			got.Status.ReadyReplicas != c.ready || len(got.Status.Replicas) != c.listed {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
