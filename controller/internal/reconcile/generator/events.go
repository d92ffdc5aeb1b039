package generator

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/sourcestatus"
)

// repeatInterval is how often a problem is reported again. Events last an hour, and nothing else in the cluster
// says why a source has no generated ingress.
const repeatInterval = 45 * time.Minute

// settleTime is how old a source has to be before it is warned of anything. Its age is known to a second.
const settleTime = 3 * time.Second

// eventHistory remembers what each source's events have said.
type eventHistory struct {
	mu   sync.Mutex
	last map[types.NamespacedName]emitted
}

// emitted is what the last events of one source said.
type emitted struct {
	uid      types.UID
	problems []plan.Problem
	at       time.Time
	// ready has the generated ingress's Ready condition, if it had one.
	ready []metav1.Condition
}

func (h *eventHistory) get(key types.NamespacedName) (emitted, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	last, ok := h.last[key]
	return last, ok
}

func (h *eventHistory) set(key types.NamespacedName, now emitted) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.last == nil {
		h.last = map[types.NamespacedName]emitted{}
	}
	h.last[key] = now
}

func (h *eventHistory) forget(key types.NamespacedName) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.last, key)
}

// emitEvents emits events for what has changed. It returns when to call it again, or zero.
func (r *sourceReconciler) emitEvents(
	ctx context.Context, source client.Object, status sourcestatus.Status,
) time.Duration {
	key := client.ObjectKeyFromObject(source)
	last, known := r.history.get(key)
	if last.uid != source.GetUID() {
		last = emitted{uid: source.GetUID()}
	}
	// A chart's objects arrive one by one, and a problem of the first may end with the last.
	if young := settleTime - time.Since(source.GetCreationTimestamp().Time); young > 0 && len(status.Warnings) > 0 {
		r.history.set(key, last)
		return young
	}
	now := last
	now.problems = status.Warnings
	if !slices.Equal(now.problems, last.problems) || status.Rejected && time.Since(last.at) >= repeatInterval {
		now.at = time.Now()
		for _, problem := range now.problems {
			r.Cluster.Event(ctx, source, corev1.EventTypeWarning, problem)
		}
	}
	if ready := status.Ready; ready != nil {
		now.ready = []metav1.Condition{*ready}
		// A controller that has just started has no news of what is well.
		if known || ready.Status != metav1.ConditionTrue {
			r.Cluster.AnnounceReady(ctx, source, last.ready, now.ready, status.WritesPolicy)
		}
	}
	r.history.set(key, now)
	if !status.Rejected {
		return 0
	}
	return max(time.Until(now.at.Add(repeatInterval)), time.Second)
}
