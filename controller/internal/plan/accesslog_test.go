package plan_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

func TestTheAccessLogReachesTheAgentsAndRestartsNone(t *testing.T) {
	fleet := list(ingress("shop/web", exposes(web("web"))), egress("db"))
	off := agents(load(t, append(list(tailnet()), fleet...)...).synced().plan())
	on := load(t, append(list(tailnet("proxy: {accessLog: true}")), fleet...)...).synced()
	for i, a := range agents(on.plan()) {
		if !a.Workload().Envelope.AccessLog || off[i].Workload().Envelope.AccessLog {
			t.Errorf("the envelope of %s does not follow the Tailnet", a.Ref)
		}
		if diff := cmp.Diff(off[i].Workload().Deployment, a.Workload().Deployment); diff != "" {
			t.Errorf("the Deployment of %s changes:\n%s", a.Ref, diff)
		}
	}
	for _, a := range agents(on.withUsers().unguarded().plan()) {
		if a.Workload().Envelope.AccessLog {
			t.Errorf("%s gets a field that its old image would refuse", a.Ref)
		}
	}
}

// A router's Pod is never restarted, and one on an older image would refuse every envelope with the field.
func TestTheAccessLogLeavesARouterAsItIs(t *testing.T) {
	workload := func(spec ...string) *plan.RouterWorkload {
		return load(t, tailnet(spec...), router("edge")).synced().plan().Routers[0].Workload
	}
	if diff := cmp.Diff(workload().Objects(), workload("proxy: {accessLog: true}").Objects()); diff != "" {
		t.Error(diff)
	}
}
