package poller

import (
	"context"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/envelope"
)

// A dismissal is due at one Pod, until its grace period ends.
type dismissal struct {
	url   string
	until time.Time
}

// Dismiss has the agent of a terminating Pod stop taking connections now, and
// not after the delay that one of several replicas has. It does not wait.
func (p *Poller) Dismiss(pod *corev1.Pod) {
	if pod.DeletionTimestamp != nil && pod.Status.PodIP != "" {
		p.dismissals.Add(dismissal{url: agentURL(pod) + envelope.DismissPath, until: pod.DeletionTimestamp.Time})
	}
}

func (p *Poller) dismissAll(ctx context.Context) {
	for d, done := p.dismissals.Get(); !done; d, done = p.dismissals.Get() {
		if time.Now().Before(d.until) && p.tooEarly(ctx, d.url) {
			p.dismissals.AddAfter(d, firstInterval)
		}
		p.dismissals.Done(d)
	}
}

// tooEarly sends a dismissal, and reports whether the kubelet's signal is still
// to come. An agent that does not answer stops after its delay.
func (p *Poller) tooEarly(ctx context.Context, url string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
	if err != nil {
		return false
	}
	response, err := p.client.Do(request)
	if err != nil {
		return false
	}
	response.Body.Close()
	return response.StatusCode == http.StatusConflict
}
