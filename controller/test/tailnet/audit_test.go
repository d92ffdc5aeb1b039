package tailnet_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/test/tailnet"
)

// logged counts the controller's lines that have all the parts.
func (w world) logged(parts ...string) (count int) {
	for line := range strings.Lines(w.Log()) {
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, w.expand(part)) }) {
			count++
		}
	}
	return count
}

func TestTheLogSaysWhatEachWriteOfThePolicyAddedAndTookAway(t *testing.T) {
	w := start(t, options{})
	grant := w.letGuestIn()
	w.settle()
	const rule = "block=grants src=[guest@] dst=[tag:ingress-$W-db] on=[tcp:5432]"
	equal(w, "lines about the tag", 1, w.logged("added to the policy", "block=tagOwners key=tag:ingress-$W-db"))
	equal(w, "lines about the rule", 1, w.logged("added to the policy", "dst=[tag:ingress-$W-db]", guest))

	// A write counts even if its answer is lost.
	w.Headscale.Inject(tailnet.Fault{
		Method: http.MethodPut, Path: pathPolicy, Status: http.StatusInternalServerError, Body: internalError,
		AfterEffect: true,
	})
	w.Delete(grant)
	w.liveLacks(guest)
	w.settle()
	hash := w.LivePolicy().Hash()
	equal(w, "lines about its removal", 1, w.logged("removed from the policy", rule, hash))
	equal(w, "lines about that write", 1, w.logged("wrote the policy", "added=0 removed=1", hash))
}
