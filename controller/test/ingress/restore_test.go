package ingress_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// A backup has an ingress in four parts: "object", "record", "state", and the "rest" of its children.
type backup struct {
	ref    plan.Ref
	nodeID string
	parts  map[string][]client.Object
}

func (w world) backUp(ref plan.Ref) backup {
	w.T.Helper()
	w.Ready(ref)
	b := backup{ref: ref, nodeID: w.status(ref).NodeID, parts: map[string][]client.Object{
		"object": {read(w, ref.Name, &v1alpha1.TailnetIngress{})},
		"record": {w.record(ref)},
	}}
	for label, child := range w.children(ref) {
		part := "rest"
		if label == "secret-state" {
			part = "state"
		}
		b.parts[part] = append(b.parts[part], child)
	}
	return b
}

// loseCluster leaves nothing of the ingresses but their nodes, and starts a new controller.
func (w world) loseCluster(backups ...backup) {
	w.T.Helper()
	w.StopController(w.T)
	for _, b := range backups {
		for _, objects := range b.parts {
			w.Lose(objects...)
		}
	}
	for _, b := range backups {
		w.bare(b.ref)
	}
	w.StartController()
}

// restore fails if the controller has made the record or the state in the backup's place.
func (w world) restore(b backup, whole bool, parts ...string) {
	w.T.Helper()
	for _, part := range parts {
		for _, object := range b.parts[part] {
			err := w.Restore(object, whole)
			if part == "rest" {
				err = client.IgnoreAlreadyExists(err)
			}
			w.Must(err)
		}
	}
}

func (w world) abandon(ref plan.Ref) {
	w.T.Helper()
	w.merge(w.record(ref), `{"metadata": {"annotations": {"tsunaro.io/abandon-restore": "true"}}}`)
}

func TestARestoreInAnyOrderUnderARunningControllerKeepsEveryNode(t *testing.T) {
	w := alone(t, "")
	orders := [][]string{
		{"object", "record", "rest", "state"},
		{"object", "rest", "state", "record"},
		{"record", "object", "state", "rest"},
		{"record", "state", "rest", "object"},
		{"rest", "state", "object", "record"},
		{"state", "record", "object", "rest"},
	}
	var refs []plan.Ref
	for i := range 2 * len(orders) {
		refs = append(refs, w.declare(fmt.Sprintf("%s-%d-db", strings.Join(orders[i/2], "-"), i%2), tcp))
	}
	var backups []backup
	var nodes []string
	for _, ref := range refs {
		backups = append(backups, w.backUp(ref))
		nodes = append(nodes, w.status(ref).NodeID)
	}
	w.loseCluster(backups...)
	for stage := range orders[0] {
		for i, b := range backups {
			w.restore(b, i%2 == 1, orders[i/2][stage])
		}
		w.look()
		w.inHeadscale(len(nodes), nodes...)
	}
	for _, b := range backups {
		w.Until(b.ref.Name+" runs again", func() bool { return w.Node.Envelope(b.ref) != nil })
		w.Ready(b.ref)
		equal(w, "the node of "+b.ref.Name, w.status(b.ref).NodeID, b.nodeID)
	}
	w.inHeadscale(len(nodes), nodes...)
	equal(w, "the keys minted", w.minted(), len(nodes))

	// Once it is back, an ingress that goes while the controller is down was deleted.
	w.look()
	w.StopController(t)
	for _, ref := range refs {
		w.Lose(read(w, ref.Name, &v1alpha1.TailnetIngress{}))
	}
	w.StartController()
	for _, ref := range refs {
		w.bare(ref)
	}
	w.inHeadscale(0)
}

func TestARestoredRecordHoldsItsClaimsUntilItIsTakenUpOrAbandoned(t *testing.T) {
	w := alone(t, "")
	named := func(label string) string {
		return ownTLS + strings.Replace(plaintext, "mode: http", "mode: http, dnsLabel: "+label, 1)
	}
	refs := []plan.Ref{
		w.declare("absent", named("www")), w.declare("late", named("shop")),
		w.declare("stateless", tcp), w.declare("dropped", tcp), w.declare("forgotten", tcp),
	}
	var all []backup
	for _, ref := range refs {
		all = append(all, w.backUp(ref))
	}
	absent, late, stateless, dropped, forgotten := all[0], all[1], all[2], all[3], all[4]
	w.loseCluster(all...)
	w.restore(absent, false, "record", "state")
	w.restore(forgotten, false, "record")
	w.restore(stateless, false, "record", "object")
	w.restore(dropped, false, "record", "object")

	w.Says(w.Tailnet(), "Restored=False/AwaitingRestore", w.record(absent.ref).Name, "tsunaro.io/abandon-restore")
	newcomers := map[string]plan.Ref{
		"TagConflict":      w.declare("tag", `tag: "tag:ingress-$W-absent", `, tcp),
		"HostnameConflict": w.declare("hostname", `hostname: $W-absent, `, tcp),
		"DNSNameConflict":  w.declare("name", named("www")),
	}
	for reason, ref := range newcomers {
		w.Says(ref, "Ready=False/"+reason, absent.ref.String())
	}

	// Nothing tells of this name yet, so the rival has it until its holder is back.
	rival := w.serve("rival", named("shop"))
	w.restore(late, false, "state", "object")
	w.Condition(late.ref, "Ready=False")
	w.restore(late, false, "record")
	w.Condition(rival, "Ready=False/DNSNameConflict")
	w.Ready(late.ref)
	equal(w, "the node of the holder that came late", w.status(late.ref).NodeID, late.nodeID)

	has := func(b backup) bool {
		var ids []string
		for _, node := range w.Nodes() {
			ids = append(ids, node.ID)
		}
		return slices.Contains(ids, b.nodeID)
	}
	w.Says(stateless.ref, "Ready=False/AwaitingRestore", "ingress-stateless-state", "tsunaro.io/abandon-restore")
	equal(w, "whether a state Secret was made", w.Get(w.Name, "ingress-stateless-state", &corev1.Secret{}), false)
	equal(w, "which nodes are there", []bool{has(absent), has(stateless), has(dropped), has(forgotten)},
		[]bool{true, true, true, true})

	// A tenant can't shelter a node by holding its state back.
	w.Condition(dropped.ref, "Ready=False/AwaitingRestore")
	w.look(dropped.ref)
	w.StopController(t)
	w.Lose(read(w, dropped.ref.Name, &v1alpha1.TailnetIngress{}))
	w.StartController()
	w.abandon(absent.ref)
	w.abandon(stateless.ref)
	w.bare(absent.ref)
	w.bare(dropped.ref)
	for _, ref := range newcomers {
		w.Ready(ref)
	}
	w.Ready(stateless.ref)
	equal(w, "which nodes are there", []bool{has(absent), has(stateless), has(dropped), has(forgotten)},
		[]bool{false, false, false, true})

	w.Delete(w.Tailnet())
	w.Gone(w.Tailnet())
	w.inHeadscale(0)
}
