package poller

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t *testing.T) *Poller {
	t.Parallel()
	p := New(func(plan.Ref) {})
	var running sync.WaitGroup
	running.Go(func() { _ = p.Start(t.Context()) })
	t.Cleanup(running.Wait)
	return p
}

func podOf(t *testing.T, agent http.HandlerFunc) *corev1.Pod {
	server := httptest.NewServer(agent)
	t.Cleanup(server.Close)
	port := corev1.ContainerPort{
		Name:          plan.StatusPortName,
		ContainerPort: int32(server.Listener.Addr().(*net.TCPAddr).Port),
	}
	return &corev1.Pod{
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Name: plan.AgentContainer, Ports: []corev1.ContainerPort{port}}},
		},
		Status: corev1.PodStatus{PodIP: "127.0.0.1"},
	}
}

func answering(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }
}

func until(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waiting until %s", what)
		}
	}
}

func firstReport(t *testing.T, p *Poller, name string, pod *corev1.Pod) (report Report) {
	t.Helper()
	until(t, name+" was polled", func() bool {
		report = p.Report(plan.Ref{Name: name}, pod, "")
		return report != Report{}
	})
	return report
}

func TestAnAnswerOutOfBoundsIsAnError(t *testing.T) {
	p := start(t)
	for name, tc := range map[string]struct {
		agent http.HandlerFunc
		want  string
	}{
		"too long": {answering(`{"agent":"` + strings.Repeat("a", 256<<10) + `"}`), "at most 256 KiB"},
		"no JSON":  {answering("<html>"), "an agent's status"},
		"a redirect": {
			func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/elsewhere", http.StatusFound) },
			"status 302",
		},
		"a long header": {
			func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("A", strings.Repeat("a", 1<<16)) },
			"headers exceeded",
		},
		"a body that stalls": {func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}, "an agent's status"},
	} {
		report := firstReport(t, p, name, podOf(t, tc.agent))
		if report.Status != nil || !strings.Contains(report.Error, tc.want) {
			t.Errorf("%s: %+v, want an error with %q", name, report, tc.want)
		}
	}
}

func TestOneReportIsNeverTakenForAnotherPods(t *testing.T) {
	p := start(t)
	pod := podOf(t, answering(`{"agent":"v1","fromANewerAgent":true}`))
	if report := firstReport(t, p, "web", pod); report.Status == nil || report.Status.Agent != "v1" {
		t.Fatalf("the report is %+v", report)
	}
	pod.UID = "successor"
	if report := p.Report(plan.Ref{Name: "web"}, pod, ""); report != (Report{}) {
		t.Errorf("a new Pod at the same address starts with %+v", report)
	}
}

// counting is a transport that knows how many requests it has had at once.
type counting struct {
	http.RoundTripper
	now, most atomic.Int32
}

func (c *counting) RoundTrip(r *http.Request) (*http.Response, error) {
	defer c.now.Add(-1)
	for now := c.now.Add(1); now > c.most.Load(); {
		c.most.Store(now)
	}
	return c.RoundTripper.RoundTrip(r)
}

func TestHangingAgentsAreBoundedAndKeptApart(t *testing.T) {
	p := start(t)
	calls := &counting{RoundTripper: p.client.Transport}
	p.client.Transport = calls
	hanging := podOf(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	const count = 2 * promptWorkers
	for i := range count {
		p.Report(plan.Ref{Name: fmt.Sprint(i)}, hanging, "")
	}
	for i := range count {
		if report := firstReport(t, p, fmt.Sprint(i), hanging); report.Error == "" {
			t.Fatalf("a hanging agent has %+v", report)
		}
	}
	// However often they are asked for, they now wait for each other alone.
	for i := range count {
		p.Report(plan.Ref{Name: fmt.Sprint(i)}, hanging, "changed")
	}
	if report := firstReport(t, p, "good", podOf(t, answering("{}"))); report.Status == nil {
		t.Errorf("a good agent has %+v", report)
	}
	if p.slow.Len() == 0 {
		t.Error("the good agent was heard only after the hanging ones")
	}
	if most := calls.most.Load(); most > promptWorkers+slowWorkers {
		t.Errorf("%d polls ran at once", most)
	}
}

func TestADismissalIsRepeatedUntilTheAgentIsStopping(t *testing.T) {
	p := start(t)
	p.Dismiss(podOf(t, func(http.ResponseWriter, *http.Request) {
		t.Error("a Pod that is not terminating was dismissed")
	}))
	var calls atomic.Int32
	pod := podOf(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && r.URL.Path == envelope.DismissPath && calls.Add(1) < 3 {
			w.WriteHeader(http.StatusConflict)
		}
	})
	pod.DeletionTimestamp = &metav1.Time{Time: time.Now().Add(time.Hour)}
	p.Dismiss(pod)
	until(t, "it was asked a third time", func() bool { return calls.Load() == 3 })
}

func TestAForgottenPodIsNotPolled(t *testing.T) {
	p := New(func(plan.Ref) { t.Error("a change was announced") })
	defer p.dismissals.ShutDown()
	defer p.slow.ShutDown()
	defer p.prompt.ShutDown()
	web := plan.Ref{Name: "web"}
	p.Report(web, podOf(t, func(http.ResponseWriter, *http.Request) { t.Error("it was polled") }), "")
	p.Forget(web)
	p.poll(t.Context(), p.prompt, web)
}

func TestOnlyAChangeIsAnnounced(t *testing.T) {
	var target target
	ready := func(ready bool) *envelope.Status { return &envelope.Status{Ready: ready} }
	down := errors.New("down")
	for i, step := range []struct {
		status           *envelope.Status
		err              error
		changed, answers bool
	}{
		{nil, down, true, false},
		{nil, errors.New("down in other words"), false, false},
		{ready(false), nil, true, true},
		{ready(false), nil, false, true},
		{ready(true), nil, true, true},
		// Two failures in a row are tolerated.
		{nil, down, false, true},
		{nil, down, false, true},
		{nil, down, true, false},
	} {
		changed := target.record(step.status, step.err)
		if changed != step.changed || (target.report.Status != nil) != step.answers {
			t.Errorf("step %d: changed is %t, with %+v", i, changed, target.report)
		}
	}
}
