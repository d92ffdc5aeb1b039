package tailnet_test

import (
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/controller/test/fixture"
)

// The worlds share one restart, since no other test can run beside it.
func TestWhatTheControllerNeedsOutlivesIt(t *testing.T) {
	newWorld := func() world { return world{fixture.NewWorld(t, options{})} }
	calm := newWorld()
	broken := newWorld()
	rejecting := newWorld()
	down := newWorld()

	calmWeb := calm.publish("web")
	brokenWeb := broken.publish("web")
	down.device("db", "tag:fabric")
	downWeb := down.publish("web")
	downOut := down.egress("out", `{name: $W-db, address: db, port: 5432, aliases: [db.example.com]}`)
	bad := rejecting.offender()
	calm.Ready(calmWeb)
	broken.Ready(brokenWeb)
	down.Ready(downWeb, downOut)
	rejecting.Condition(bad, "Ready=False/PolicyRejected")
	broken.SetBase("{")
	broken.has("PolicyRendered=False/BaseInvalid")
	down.hostsHave("web.$W."+zone, "db.example.com")
	down.settle()
	key := calm.soleKey("")
	status := calm.status()
	puts := calm.puts()
	hosts := down.hosts()
	rendered := down.kept("$W-base-rendered")
	downStatus := down.status().Policy

	calm.StopController(t)
	broken.Delete(brokenWeb)
	rejecting.site("a", "10.20.0.0/24")
	down.Must(down.Headscale.Stop())
	writes := len(down.OwnWrites())
	calm.StartController()

	broken.liveLacks("tag:ingress")
	broken.noDrift()

	rejecting.liveHas("10.20.0.0/24")
	rejecting.Condition(bad, "Ready=False/PolicyRejected")

	down.has("ApiReachable=False")
	calm.Polls(3)
	equal(down, "the hosts", hosts, down.hosts())
	equal(down, "the render", rendered, down.kept("$W-base-rendered"))
	equal(down, "status.policy", downStatus, down.status().Policy)
	for _, write := range down.OwnWrites()[writes:] {
		if !strings.HasSuffix(write.Path, "/status") && !strings.Contains(write.Path, "/pods/") && !write.DryRun {
			t.Errorf("without Headscale, the controller wrote %s", write)
		}
	}

	equal(calm, "the working key", key, calm.soleKey(""))
	equal(calm, "the status", status, calm.status())
	equal(calm, "policy writes", puts, calm.puts())
}
