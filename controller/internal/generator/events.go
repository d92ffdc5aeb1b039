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
	"github.com/tailmoor/tailmoor/controller/internal/translator"
	"github.com/tailmoor/tailmoor/controller/plan"
)

// reminder is how often a problem is told again. Events last an hour, and nothing else in the cluster
// says why a source has no twin.
const reminder = 45 * time.Minute

// told remembers what each source's events have said.
type told struct {
	mu   sync.Mutex
	last map[types.NamespacedName]telling
}

type telling struct {
	uid      types.UID
	problems []plan.Problem
	at       time.Time
	// ready has the twin's Ready condition, if it had one.
	ready []metav1.Condition
}

func (t *told) get(key types.NamespacedName) (telling, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	last, ok := t.last[key]
	return last, ok
}

func (t *told) set(key types.NamespacedName, now telling) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.last == nil {
		t.last = map[types.NamespacedName]telling{}
	}
	t.last[key] = now
}

func (t *told) forget(key types.NamespacedName) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.last, key)
}

// tell emits events for what has changed, the readiness of the twin included. It returns when to call
// it again, or zero.
func (r *reconciler) tell(ctx context.Context, source client.Object, t translator.Translation, twin *v1alpha1.TailnetIngress) time.Duration {
	key := client.ObjectKeyFromObject(source)
	if !t.Claimed && len(t.Problems) == 0 {
		r.told.forget(key)
		return 0
	}
	last, known := r.told.get(key)
	if last.uid != source.GetUID() {
		last = telling{uid: source.GetUID()}
	}
	now := last
	now.problems = byReason(slices.Concat(t.Problems, t.Warnings))
	if !slices.Equal(now.problems, last.problems) || len(t.Problems) > 0 && time.Since(last.at) >= reminder {
		now.at = time.Now()
		for _, problem := range now.problems {
			r.cluster.Event(ctx, source, corev1.EventTypeWarning, problem)
		}
	}
	if ready := readiness(twin); ready != nil {
		now.ready = []metav1.Condition{*ready}
		now.ready[0].Message = "the TailnetIngress " + twin.Name + ": " + ready.Message
		// A controller that has just started has no news of what is well.
		if known || ready.Status != metav1.ConditionTrue {
			r.cluster.Announce(ctx, source, last.ready, now.ready, v1alpha1.ConditionReady)
		}
	} else if twin == nil {
		now.ready = nil
	}
	if r.told.set(key, now); len(t.Problems) == 0 {
		return 0
	}
	return max(time.Until(now.at.Add(reminder)), time.Second)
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
