package tailnet_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// guest has no access but by a grant.
const guest = "guest@"

// inviteGuest declares an ingress, and a grant to it for a new user.
func (w world) inviteGuest() plan.Ref {
	w.T.Helper()
	_, err := w.Headscale.CreateUser(w.T.Context(), guest)
	w.Must(err)
	w.publish("db")
	return w.Declare(w.Grant("oncall"), `{sources: [`+guest+`], target: {tag: "tag:ingress-$W-db"}, ports: [5432]}`)
}

// letGuestIn waits until that grant is live.
func (w world) letGuestIn() plan.Ref {
	w.T.Helper()
	grant := w.inviteGuest()
	w.Condition(grant, "Ready=True/Granted")
	w.liveHas(guest)
	return grant
}

func (w world) expireIn(grant plan.Ref, left time.Duration) time.Time {
	w.T.Helper()
	expiry := time.Now().Add(left).Truncate(time.Second)
	w.Patch(grant, fmt.Sprintf(`{expiresAt: %q}`, expiry.UTC().Format(time.RFC3339)))
	return expiry
}

func TestAGrantLeavesThePolicyWhenItExpires(t *testing.T) {
	w := start(t, options{})
	grant := w.letGuestIn()
	expiry := w.expireIn(grant, 4*time.Second)
	w.liveLacks(guest)
	if time.Now().Before(expiry) {
		t.Error("the grant left the policy before its time")
	}
	w.Condition(grant, "Ready=False/Expired")
	w.liveHas("group:staff")
	w.noDrift()

	w.expireIn(grant, time.Hour)
	w.Condition(grant, "Ready=True/Granted")
	w.Delete(grant)
	w.liveLacks(guest)
}

func TestAGrantExpiresAcrossARestart(t *testing.T) {
	meanwhile := world{fixture.NewWorld(t, options{})}
	later := world{fixture.NewWorld(t, options{})}
	first := meanwhile.letGuestIn()
	second := later.letGuestIn()
	meanwhile.StopController(t)
	meanwhile.expireIn(first, -time.Second)
	later.expireIn(second, 6*time.Second)
	meanwhile.StartController()

	meanwhile.Condition(first, "Ready=False/Expired")
	meanwhile.liveLacks(guest)
	later.Condition(second, "Ready=False/Expired")
	later.liveLacks(guest)
}

func TestAnExpiryThatCannotBeWrittenSaysSo(t *testing.T) {
	w := start(t, options{})
	grant := w.letGuestIn()
	lift := w.Headscale.Inject(tailnet.Fault{
		Method: http.MethodPut,
		Path:   pathPolicy,
		Status: http.StatusInternalServerError,
		Body:   internalError,
	})
	w.expireIn(grant, -time.Second)
	w.Condition(grant, "Ready=False/ExpiryPending")
	lift()
	w.Condition(grant, "Ready=False/Expired")
	w.liveLacks(guest)
}

func TestOutsideApplyAGrantNeedsAPolicyThatLetsItsSourcesConnect(t *testing.T) {
	w := start(t, options{Spec: dryRun})
	grant := w.inviteGuest()
	w.Condition(grant, "Ready=True/Granted")
	w.Must(w.Headscale.SetPolicy(t.Context(), fixture.BasePolicy))
	w.Condition(grant, "Ready=False/NotPolicyWriter")
}

func TestADeletedTailnetFirstTakesItsGrantsOut(t *testing.T) {
	w := start(t, options{})
	grant := w.letGuestIn()
	lift := w.Headscale.Inject(tailnet.Fault{
		Method: http.MethodPut,
		Path:   pathPolicy,
		Status: http.StatusInternalServerError,
		Body:   internalError,
	})
	w.Delete(w.Tailnet())
	w.Says(w.Tailnet(), "PolicyApplied=False/ApplyFailed", "deletion waits until the TailnetGrants have left")
	lift()
	w.Gone(w.Tailnet())
	if live := w.LivePolicy(); strings.Contains(live.Text(), guest) || strings.Contains(live.Text(), "tag:ingress-") {
		t.Errorf("want neither the ingress's own grant nor the guest's:\n%s", live.Text())
	}
	w.Condition(grant, "Ready=False/NoTailnet")
}

func TestABaseTestThatNeedsAGrantDoesNotKeepItAlive(t *testing.T) {
	w := start(t, options{})
	grant := w.letGuestIn()
	w.device("robot", "tag:fabric")
	key, err := w.Headscale.UserKey(t.Context(), guest)
	w.Must(err)
	_, err = w.Headscale.Register(t.Context(), tailnet.DeviceOptions{AuthKey: key, Hostname: "laptop"})
	w.Must(err)
	w.Ready(w.Ingress("db"))
	w.SetBase(baseWith(`"grants": [], "tests": [
		{"src": "guest@", "accept": ["tag:ingress-$W-db:5432"]}, ` +
		`{"src": "tag:fabric", "deny": ["tag:ingress-$W-db:22"]}]`))
	w.liveHas(`"accept"`)

	w.expireIn(grant, -time.Second)
	w.liveLacks(guest)
	w.liveHas("-db:22")
	w.Says(w.Tailnet(), "PolicyApplied=False/PolicyRejected", "no longer holds")
	w.Polls(2)
	puts := w.puts()
	w.Polls(3)
	equal(w, "writes of the policy while idle", puts, w.puts())

	w.SetBase(baseWith(`"grants": []`))
	w.has("PolicyApplied=True")
}
