package router_test

import (
	"testing"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

func TestALostControlServerShowsInTheConditionsOfEveryKind(t *testing.T) {
	t.Parallel()
	s := running(t)
	in := s.Declare(s.Ingress("db"), `{allowFrom: ["group:staff"],
		exposes: [{name: db, port: 5432, backend: {service: db, port: 5432}}]}`)
	out := s.Declare(s.Egress("out"), `{consumerNamespaces: [a], targets: [{name: $W-a, address: 10.50.0.5, port: 1}]}`)
	const cause = "cannot reach https://headscale.example.com: POST /ts2021 answered 403 Forbidden"
	for _, ref := range []plan.Ref{s.gw, in, out} {
		s.Condition(ref, "ControlConnected=True")
		s.Node.EditStatus(ref, func(status *envelope.Status) {
			status.Node.ControlConnected = false
			status.Node.ControlError = cause
		})
	}
	for _, ref := range []plan.Ref{s.gw, in, out} {
		s.Says(ref, "ControlConnected=False/ControlUnreachable", cause)
	}
	s.Ready(s.gw, in)
}
