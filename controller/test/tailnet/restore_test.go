package tailnet_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
)

func TestAnEgressThatIsRestoredBeforeItsRecordLeavesNoKeyUnaccountedFor(t *testing.T) {
	w := world{fixture.NewWorld(t, options{})}
	out := w.egress("out", `{name: $W-db, address: 10.20.0.5, port: 5432}`)
	w.Condition(out, "Registered=True")
	w.StopController(t)
	object, records := &v1alpha1.TailnetEgress{}, &corev1.ConfigMapList{}
	w.Get(out.Namespace, out.Name, object)
	w.Must(w.Client.List(t.Context(), records, client.MatchingLabels{plan.LabelRole: "node-record"}))
	own := func(record corev1.ConfigMap) bool { return strings.Contains(record.Name, out.Name) }
	record := &records.Items[slices.IndexFunc(records.Items, own)]
	w.Lose(object, record)
	// As Headscale does some time after an ephemeral node's last word.
	w.Must(w.Headscale.Client.DeleteNode(t.Context(), object.Status.NodeID))
	w.StartController()

	w.Must(w.Restore(object, false))
	w.Says(out, "Ready=False/AwaitingRestore", "reusable key", record.Name)
	equal(w, "pre-auth keys", 1, len(w.Keys()))
	w.Must(w.Restore(record, false))
	w.Condition(out, "Registered=True")
	w.Delete(w.Tailnet())
	w.leavesNothing()
}
