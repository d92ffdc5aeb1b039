package tailnet_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

func TestPreflightGoesByTheShapeOfTheAnswers(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		dialect                   tailnet.Dialect
		file                      bool
		compatible, mode, applied string
	}{
		{tailnet.V028, false, "False/Incompatible", "True/Database", "False/ApplyFailed"},
		{tailnet.V028, true, "False/Incompatible", "False/File", "False/PolicyModeFile"},
		{tailnet.V029, false, "True/Compatible", "True/Database", "True/Applied"},
		{tailnet.V029, true, "False/Incompatible", "False/File", "False/PolicyModeFile"},
		{tailnet.V030, false, "True/Compatible", "True/Database", "True/Applied"},
		{tailnet.V030, true, "False/Incompatible", "False/File", "False/PolicyModeFile"},
	} {
		t.Run(fmt.Sprintf("%s file=%t", c.dialect, c.file), func(t *testing.T) {
			w := start(t, options{
				Headscale: tailnet.Options{Dialect: c.dialect, FileMode: c.file},
				Spec:      `{headscale: {version: "0.1.0"}}`,
			})
			w.has("HeadscaleCompatible="+c.compatible, "PolicyMode="+c.mode, "PolicyApplied="+c.applied,
				"PolicyRendered=True/Rendered")
			equal(w, "the policy was written", c.applied == "True/Applied", w.puts() > 0)
		})
	}
}

func TestAFailedProbeGivesUnknownAndNoWrite(t *testing.T) {
	w := start(t, options{Spec: `{apiSecretRef: {name: $W-later}}`})
	lift := w.breakCall("", pathCheck)
	w.Patch(w.Tailnet(), `{apiSecretRef: {name: $W-bootstrap}}`)
	w.has("ApiKeyValid=True", "HeadscaleCompatible=Unknown/ProbeFailed", "PolicyMode=True/Database",
		"PolicyApplied=False/ApplyFailed")
	equal(w, "policy writes", 0, w.puts())
	lift()
	w.has("HeadscaleCompatible=True", "PolicyApplied=True")

	w.Must(w.Headscale.Stop())
	w.has("ApiReachable=False", "ApiKeyValid=Unknown", "HeadscaleCompatible=Unknown", "PolicyMode=Unknown",
		"PolicyApplied=False/ApplyFailed")
	w.Must(w.Headscale.Resume(t.Context()))
	w.has("ApiReachable=True", "HeadscaleCompatible=True", "PolicyApplied=True")
	equal(w, "policy writes", 1, w.puts())
}

func TestSplitDNSGivesTheEntryToConfigure(t *testing.T) {
	w := start(t, options{})
	w.Says(w.Tailnet(), "SplitDNS=Unknown/CannotVerify", "dns.nameservers.split", zone+": [")
}

// awaitIdle waits for a stretch in which the controller does nothing but poll,
// and no more often than it was told to.
func (w world) awaitIdle() {
	w.T.Helper()
	w.Eventually("the controller is idle", func() error {
		began := time.Now()
		writes := len(w.OwnWrites())
		w.Headscale.ResetCalls()
		w.Polls(5)
		calls := w.Headscale.Calls()
		if polls := int(time.Since(began)/fixture.PollInterval) + 2; len(calls) > 3*polls {
			return fmt.Errorf("%d calls in the time for %d polls: %v", len(calls), polls, calls)
		}
		polled := []string{pathNodes, "/api/v1/user", pathPolicy}
		for _, call := range calls {
			if call.Method != http.MethodGet || !slices.Contains(polled, call.Path) {
				return fmt.Errorf("it called %v", call)
			}
		}
		if made := w.OwnWrites()[writes:]; len(made) > 0 {
			return fmt.Errorf("it wrote %v", made)
		}
		return nil
	})
}

func TestAtRestHeadscaleGetsThreeCallsAPollHoweverManyObjectsThereAre(t *testing.T) {
	w := start(t, options{})
	w.device("router", "tag:fabric", "10.20.0.0/24", "10.20.1.0/24", "10.20.2.0/24")
	var all []plan.Ref
	for i := range 3 {
		name := fmt.Sprint("n", i)
		all = append(all, w.publish(name), w.site(name, fmt.Sprintf("10.20.%d.0/24", i)),
			w.egress(name, fmt.Sprintf(`{name: $W-%s, address: 10.20.%d.5, port: 80}`, name, i)))
	}
	w.Ready(all...)
	w.awaitIdle()
	w.noDrift()
}

func TestAStalledRolloutNamesTheAgentsThatItWaitsFor(t *testing.T) {
	w := start(t, options{})
	all := []plan.Ref{w.publish("a"), w.publish("b"), w.publish("c"), w.publish("d")}
	w.Ready(all...)
	w.has("ImageRolledOut=True")
	w.Patch(w.Tailnet(), `{proxy: {image: "`+fixture.ImageBroken+`"}}`)
	w.Says(w.Tailnet(), "ImageRolledOut=False/RollingOut", fixture.ImageBroken, all[0].String(),
		all[2].String(), "older one: 1")
	w.Polls(2)
	equal(w, "Pods started for the last ingress", 1, len(w.Node.Starts(all[3])))
	w.Patch(w.Tailnet(), `{proxy: {image: null}}`)
	w.has("ImageRolledOut=True/RolledOut")
	w.Ready(all...)
}
