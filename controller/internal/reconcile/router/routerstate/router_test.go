package routerstate

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/receipt"
	"github.com/tailmoor/tailmoor/controller/internal/source/headscalecache"
)

func running() *Router {
	object := &v1alpha1.TailnetGateway{ObjectMeta: metav1.ObjectMeta{Name: "edge", UID: "u"}}
	object.Spec.Suspend = new(false)
	object.Spec.Hostname = "edge"
	router := New(object)
	router.Identity = new(receipt.IdentityOf(object, "https://hs.example"))
	router.Entry.Router = &plan.Router{Workload: &plan.RouterWorkload{}}
	return router
}

func TestWhatFreezesARouter(t *testing.T) {
	for want, change := range map[string]func(*Router){
		"":                             func(*Router) {},
		v1alpha1.ReasonSuspended:       func(r *Router) { r.Object.Spec.Suspend = nil },
		v1alpha1.ReasonIdentityChanged: func(r *Router) { r.Object.Spec.Hostname = "other" },
		v1alpha1.ReasonFreshBlocked:    func(r *Router) { r.First().SetReceipt(&corev1.ConfigMap{}) },
		v1alpha1.ReasonProvisioning:    func(r *Router) { r.Entry.Router.Workload = nil },
	} {
		router := running()
		change(router)
		if got := router.Frozen(); got.Reason != want {
			t.Errorf("got %+v, want the reason %q", got, want)
		}
	}
}

func TestAKeyIsNotRecordedOverAnotherWritersChange(t *testing.T) {
	type router = v1alpha1.TailnetGateway
	leaving := []v1alpha1.GatewayReplicaStatus{{Number: 1, Leaving: true}}
	for name, c := range map[string]struct {
		change func(*router)
		want   bool
	}{
		"an edit of the spec": {func(live *router) { live.Spec.Replicas = 2 }, true},
		"a successor":         {func(live *router) { live.UID = "v" }, false},
		"another key":         {func(live *router) { live.Status.MintedKey = &v1alpha1.MintedKey{} }, false},
		"leaving":             {func(live *router) { live.Status.Replicas = leaving }, false},
	} {
		r := running()
		live := r.Object.DeepCopy()
		c.change(live)
		next := r.First().WithKey(live, &v1alpha1.MintedKey{Fingerprint: "f"})
		if (next != nil) != c.want {
			t.Errorf("%s: got %+v", name, next)
		} else if c.want && (next.Status.MintedKey.Fingerprint != "f" || next.Status.Hostname != "edge") {
			t.Errorf("%s: the status lacks the key or the identity: %+v", name, next.Status)
		}
	}
}

func TestRemovalWaitsOnlyForAServerThatMayReturn(t *testing.T) {
	for name, c := range map[string]struct {
		server, reason      string
		asks, waits, leaves bool
	}{
		"reachable":      {server: "https://hs.example/", asks: true},
		"another server": {server: "https://other.example", asks: true, leaves: true},
		"down":           {reason: v1alpha1.ReasonAPIUnreachable, waits: true},
		"no Tailnet":     {reason: v1alpha1.ReasonNoTailnet, leaves: true},
		"no API key":     {reason: v1alpha1.ReasonNoAPIKey, leaves: true},
	} {
		snapshot := headscalecache.Snapshot{Server: c.server, Problem: plan.Problem{Reason: c.reason}}
		removal, asks := running().First().BeforeRevoking(snapshot)
		if asks != c.asks || removal.Waiting.Exists() != c.waits || (len(removal.Left) > 0) != c.leaves {
			t.Errorf("%s: got %+v and %t", name, removal, asks)
		}
	}
}
