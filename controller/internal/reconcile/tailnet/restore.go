package tailnet

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/enroll"
)

// reportRestore lists the node records from a backup that wait for something.
// One whose object is missing has no other place to say so.
func (p *pass) reportRestore(ctx context.Context) error {
	records, err := enroll.List(ctx, p.Cluster, p.Cluster.Namespace, p.object.Name)
	var waiting []string
	for _, record := range records {
		if record.AwaitsOwner() {
			waiting = append(waiting, fmt.Sprintf("%s (for %s)", record.Name(), record.Owner.Object()))
		} else if record.AwaitsState() {
			waiting = append(waiting, fmt.Sprintf("%s (for the state of %s)", record.Name(), record.Owner))
		}
	}
	if len(waiting) > 0 {
		p.conditions.Set(v1alpha1.ConditionRestored, metav1.ConditionFalse,
			kube.Becausef(v1alpha1.ReasonAwaitingRestore,
				"these node records from a backup keep their nodes and wait: %s. Restore the rest; "+
					"to give a node up, run %s",
				someOf(waiting), enroll.AbandonCommand(p.Cluster.Namespace, "<record>")))
	}
	return err
}

// someOf lists as many items as a condition has room for, in order.
func someOf(items []string) string {
	const most = 10
	items = slices.Compact(slices.Sorted(slices.Values(items)))
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}
