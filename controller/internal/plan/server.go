package plan

import (
	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/envelope"
)

// ServerProblem says why no node can join a Tailnet's server, if its URL is the cause.
func ServerProblem(tailnet *v1alpha1.Tailnet) Problem {
	if err := envelope.CheckServerPath(tailnet.Spec.Server); err != nil {
		return problemf(v1alpha1.ReasonInvalidSpec, "the Tailnet's spec.server %v; only spec.apiUrl may have one", err)
	}
	return Problem{}
}
