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

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/translator"
)

// repeatInterval is how often a problem is reported again. Events last an hour, and nothing else in the cluster
// says why a source has no generated ingress.
const repeatInterval = 45 * time.Minute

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

// emitEvents emits events for what has changed, the readiness of the generated ingress included. It
// returns when to call it again, or zero.
func (r *reconciler) emitEvents(
	ctx context.Context, source client.Object, t translator.Translation, generated *v1alpha1.TailnetIngress,
) time.Duration {
	key := client.ObjectKeyFromObject(source)
	if !t.Claimed && len(t.Problems) == 0 {
		r.history.forget(key)
		return 0
	}
	last, known := r.history.get(key)
	if last.uid != source.GetUID() {
		last = emitted{uid: source.GetUID()}
	}
	now := last
	now.problems = byReason(slices.Concat(t.Problems, t.Warnings))
	if !slices.Equal(now.problems, last.problems) || len(t.Problems) > 0 && time.Since(last.at) >= repeatInterval {
		now.at = time.Now()
		for _, problem := range now.problems {
			r.cluster.Event(ctx, source, corev1.EventTypeWarning, problem)
		}
	}
	if ready := readiness(generated); ready != nil {
		now.ready = []metav1.Condition{*ready}
		now.ready[0].Message = "the TailnetIngress " + generated.Name + ": " + ready.Message
		// A controller that has just started has no news of what is well.
		if known || ready.Status != metav1.ConditionTrue {
			r.cluster.Announce(ctx, source, last.ready, now.ready, v1alpha1.ConditionReady)
		}
	} else if generated == nil {
		now.ready = nil
	}
	r.history.set(key, now)
	if len(t.Problems) == 0 {
		return 0
	}
	return max(time.Until(now.at.Add(repeatInterval)), time.Second)
}

// byReason joins the messages of each reason. The recorder would take the second for a repeat of the first.
func byReason(problems []plan.Problem) []plan.Problem {
	var joined []plan.Problem
	for _, problem := range problems {
		if i := slices.IndexFunc(joined, func(p plan.Problem) bool { return p.Reason == problem.Reason }); i >= 0 {
			joined[i].Message += "; and " + problem.Message
		} else {
			joined = append(joined, problem)
		}
	}
	return joined
}
