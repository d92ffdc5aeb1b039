package plan_test

import (
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

func TestNoAgentIsMadeForAStoredServerWithAPath(t *testing.T) {
	w := load(t, tailnet(), ingress("shop/web"), egress("out"), router("gw"))
	w.Tailnets[0].Spec.Server += "/headscale"
	r := w.plan()
	for _, problem := range []plan.Problem{r.Ingresses[0].Problem, r.Egresses[0].Problem, r.Routers[0].Problem} {
		if problem.Reason != "InvalidSpec" ||
			!strings.Contains(problem.Message, `must have no path, and has "/headscale"`) {
			t.Errorf("got %+v", problem)
		}
	}
	equal(t, "envelopes", len(r.Envelopes()), 0)
}
