package tailnet_test

import (
	"net/http"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// populate declares one object of each kind that adds to the policy, and returns those with an agent.
func (w world) populate() (web, out plan.Ref) {
	w.T.Helper()
	web = w.publish("web")
	out = w.egress("out", `{name: $W-db, address: 10.20.0.5, port: 5432}`)
	w.site("a", "10.20.0.0/24")
	w.Declare(w.Grant("guest"), `{sources: ["guest@"], target: {tag: "tag:ingress-$W-web"}, ports: [5432]}`)
	w.Ready(web, w.Grant("guest"))
	w.Condition(out, "Registered=True")
	w.liveHas("10.20.0.0/24")
	return web, out
}

// leavesNothing waits until the Tailnet has gone, and looks at Headscale at once.
func (w world) leavesNothing() {
	w.T.Helper()
	w.Gone(w.Tailnet())
	equal(w, "nodes", 0, len(w.Nodes()))
	equal(w, "pre-auth keys", 0, len(w.Keys()))
	base, err := policy.Parse([]byte(fixture.BasePolicy))
	w.Must(err)
	equal(w, "what the policy has besides the base", nil, policy.Diff(base, w.LivePolicy()))
	w.noKeys()
}

func (w world) stopped(refs ...plan.Ref) {
	w.T.Helper()
	for _, ref := range refs {
		w.Condition(ref, "Ready=False/NoTailnet")
		w.Until(ref.Name+" has no agent", func() bool { return w.Node.Envelope(ref) == nil })
	}
}

func TestDeletingATailnetWithdrawsItsObjectsUntilItReturns(t *testing.T) {
	w := start(t, options{})
	web, out := w.populate()
	var copied string
	for _, key := range w.secret(out.WorkloadName() + "-key").Data {
		copied = string(key)
	}

	w.Delete(w.Tailnet())
	w.leavesNothing()
	equal(w, "the hosts", "", w.hosts())
	w.stopped(web, out, w.Site("a"), w.Grant("guest"))
	_, err := w.Headscale.Register(t.Context(), tailnet.DeviceOptions{AuthKey: copied, Hostname: "late"})
	if err == nil {
		t.Error("the egress's key still lets a node in")
	}

	w.CreateTailnet("")
	w.Ready(web, w.Grant("guest"))
	w.Condition(out, "Registered=True")
	w.hostsHave("web.$W." + zone)
	w.noDrift()
}

func TestAKilledControllerFinishesADeletionWhoseInputsHaveGone(t *testing.T) {
	w := world{fixture.NewWorld(t, options{})}
	web, out := w.populate()
	w.deleteConfigMap("$W-ca")
	w.deleteConfigMap("$W-base")
	w.deleteSecret("$W-bootstrap")
	w.has("ApiReachable=False/ServerCAMissing")
	lift := w.breakCall(http.MethodDelete, pathNodes+"/*")
	w.Delete(w.Tailnet())
	w.Says(w.Tailnet(), "NodesRemoved=False/Deleting", web.String(), "tsunaro.io/cleanup")

	// The record of an object that no longer exists is waited for too.
	w.StopController(t)
	w.Delete(web)
	w.DropFinalizers(web)
	lift()
	w.StartController()
	w.leavesNothing()
	w.stopped(out)
}

func TestWithoutItsTailnetAnAgentStopsAndKeepsItsNode(t *testing.T) {
	w := start(t, options{})
	web, out := w.populate()
	var before, after v1alpha1.TailnetIngress
	w.Get(web.Namespace, web.Name, &before)
	w.LoseTailnet()
	w.stopped(web, out)

	w.CreateTailnet("")
	w.Ready(web)
	w.Get(web.Namespace, web.Name, &after)
	equal(w, "the node", before.Status.NodeID, after.Status.NodeID)
}

func TestWithHeadscaleDownADeletedTailnetStopsItsAgentsAndHasAWayOut(t *testing.T) {
	w := start(t, options{})
	web, out := w.populate()
	w.Must(w.Headscale.Stop())
	w.Delete(w.Tailnet())
	w.Says(w.Tailnet(), "ApiReachable=False/ApiUnreachable", "deletion waits", "tsunaro.io/cleanup")
	w.stopped(web, out)
	w.DropFinalizers(w.Tailnet())
	w.Delete(web)
	w.Gone(web)
	w.Gone(w.Tailnet())

	// The records are still there, so a Tailnet of that name can finish the job.
	w.Must(w.Headscale.Resume(t.Context()))
	w.CreateTailnet("")
	w.has("PolicyApplied=True")
	w.Delete(w.Tailnet())
	w.leavesNothing()
}

func TestDeletingEverythingAtOnceLeavesNothingInHeadscale(t *testing.T) {
	w := start(t, options{})
	web := w.publish("web")
	out := w.egress("out", `{name: $W-db, address: 10.20.0.5, port: 5432}`)
	w.Ready(web)
	w.Condition(out, "Registered=True")

	w.Delete(w.Tailnet())
	w.Delete(web)
	w.Delete(out)
	w.deleteConfigMap("$W-ca")
	w.deleteConfigMap("$W-base")
	w.deleteSecret("$W-bootstrap")
	w.Gone(web)
	w.Gone(out)
	w.leavesNothing()
}

func TestTheKeyIsExpiredEvenIfTheCAWentFirst(t *testing.T) {
	w := start(t, options{})
	w.soleKey("")
	w.deleteConfigMap("$W-ca")
	w.has("ApiReachable=False/ServerCAMissing")
	w.Delete(w.Tailnet())
	w.Gone(w.Tailnet())
	w.noKeys()
}

func TestDeletionWaitsForHeadscaleAndSaysWhy(t *testing.T) {
	w := start(t, options{})
	w.soleKey("")
	w.Must(w.Headscale.Stop())
	w.Delete(w.Tailnet())
	w.Says(w.Tailnet(), "ApiReachable=False/ApiUnreachable", "deletion waits", "tsunaro.io/cleanup")
	w.Must(w.Headscale.Resume(t.Context()))
	w.Gone(w.Tailnet())
	w.noKeys()
}

func TestDeletionInTheMiddleOfARenewalLeavesNoKey(t *testing.T) {
	w := start(t, options{})
	w.soleKey("")
	w.Headscale.Inject(tailnet.Fault{Method: http.MethodPost, Path: pathKeys, AfterEffect: true})
	w.ageKey(400 * time.Hour)
	w.has("ApiKeyValid=True/RenewalFailed")
	w.Delete(w.Tailnet())
	w.Gone(w.Tailnet())
	w.noKeys()
}

func TestATailnetThatNeverReachedItsServerCanBeDeleted(t *testing.T) {
	w := start(t, options{Spec: `{apiSecretRef: {name: $W-later}}`})
	w.Must(w.Headscale.Stop())
	w.has("ApiReachable=False")
	w.Delete(w.Tailnet())
	w.Gone(w.Tailnet())
}

func TestSomeoneElsesFinalizerBringsNoNewKey(t *testing.T) {
	w := start(t, options{})
	w.soleKey("")
	object := &v1alpha1.Tailnet{}
	object.Name = w.Name
	hold := client.RawPatch(types.JSONPatchType,
		[]byte(`[{"op":"add","path":"/metadata/finalizers/-","value":"example.com/hold"}]`))
	w.Must(w.Client.Patch(t.Context(), object, hold))
	w.Delete(w.Tailnet())
	w.Until("only that finalizer is left", func() bool {
		return w.Get("", w.Name, object) && len(object.Finalizers) == 1
	})
	w.Condition(w.site("a", "10.20.0.0/24"), "Ready=False/NoTailnet")
	w.noKeys()
	equal(w, "keys minted", 1, w.Headscale.CountCalls(http.MethodPost, pathKeys))
}
