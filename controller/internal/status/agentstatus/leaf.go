package agentstatus

import (
	"time"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/ca"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/envelope/pemfile"
)

// Leaf is a certificate of the built-in CA.
type Leaf struct {
	ca.Pair
	// NotRenewed is why none could be signed just now. The Pair is then the one that the agents had, if any.
	NotRenewed plan.Problem
}

// addLeaf has no problem with a leaf that was not renewed, as long as that is valid.
func (f *Files) addLeaf(in *plan.Ingress, c plan.Certificate, leaf Leaf, now time.Time) file {
	parsed, err := pemfile.ServerPair(leaf.Chain, leaf.Key)
	if err != nil || now.After(parsed.Leaf.NotAfter) || !covers(parsed.Leaf, c.Names[0]) {
		return file{problem: leaf.NotRenewed}
	}
	if !f.reserve(in, len(leaf.Chain)+len(leaf.Key)) {
		return file{problem: condition.Becausef(v1alpha1.ReasonTLSSecretInvalid,
			"the certificate of %s does not fit in 1 MiB with the node's others; split the ingress", c.Names[0])}
	}
	chainEntry, keyEntry := c.Entries()
	f.Data[chainEntry] = leaf.Chain
	f.Data[keyEntry] = leaf.Key
	f.noteExpiry(parsed.Leaf.NotAfter, now)
	return file{digest: envelope.Digest(leaf.Chain)}
}

// unloadedLeaf names a host whose first certificate an agent has yet to load. A leaf may be signed after it starts.
func (f Files) unloadedLeaf(in *plan.Ingress, agent *envelope.Status) plan.Problem {
	if agent == nil || !in.UsesCA() {
		return plan.Problem{}
	}
	for _, has := range agent.Certificates {
		if has.Digest == "" && f.certificates[has.Name].digest != "" {
			return condition.Becausef(v1alpha1.ReasonStarting,
				"the agent has not loaded the certificate of %s yet", has.Name)
		}
	}
	return plan.Problem{}
}
