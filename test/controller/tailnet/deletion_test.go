package tailnet_test

import (
	"net/http"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

func TestDeletingATailnetExpiresItsKeyAndFreezesTheRest(t *testing.T) {
	w := start(t, options{})
	web, site := w.publish("web"), w.site("a", "10.20.0.0/24")
	w.Ready(web)
	w.liveHas("10.20.0.0/24")
	w.hostsHave("web.$W." + zone)
	live, hosts := w.liveText(), w.hosts()

	w.Delete(w.Tailnet())
	w.Gone(w.Tailnet())
	w.noKeys()
	w.Condition(web, "Ready=False/NoTailnet")
	w.Condition(site, "Ready=False/NoTailnet")
	equal(w, "the live policy", live, w.liveText())
	equal(w, "the hosts", hosts, w.hosts())

	w.CreateTailnet("")
	w.has("PolicyApplied=True/InSync")
	w.Ready(web)
	equal(w, "Pods started", 1, len(w.Node.Starts(web)))
	w.noDrift()
}

func TestDeletingEverythingAtOnceLeavesNothingInHeadscale(t *testing.T) {
	w := start(t, options{})
	web, out := w.publish("web"), w.egress("out", `{name: $W-db, address: 10.20.0.5, port: 5432}`)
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
	w.Gone(w.Tailnet())
	w.noKeys()
	equal(w, "nodes", 0, len(w.Nodes()))
	equal(w, "pre-auth keys", 0, len(w.Keys()))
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
	hold := client.RawPatch(types.JSONPatchType, []byte(`[{"op":"add","path":"/metadata/finalizers/-","value":"example.com/hold"}]`))
	w.Must(w.Client.Patch(t.Context(), object, hold))
	w.Delete(w.Tailnet())
	w.Until("only that finalizer is left", func() bool { return w.Get("", w.Name, object) && len(object.Finalizers) == 1 })
	w.Condition(w.site("a", "10.20.0.0/24"), "Ready=False/NoTailnet")
	w.noKeys()
	equal(w, "keys minted", 1, w.Headscale.CountCalls(http.MethodPost, pathKeys))
}
