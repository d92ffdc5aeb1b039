package poller

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"reflect"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

const (
	// Agents that were slow last time have workers of their own, so that no
	// number of them keeps the others from being heard.
	promptWorkers = 32
	slowWorkers   = 8
	slowAfter     = timeout / 2

	timeout = 2 * time.Second
	// An agent is polled often after a change, and then ever less so.
	firstInterval = 200 * time.Millisecond
	lastInterval  = 5 * time.Second
	// idleSpacing lengthens lastInterval in a large fleet, so that it takes no more than 100 polls a second.
	idleSpacing = 10 * time.Millisecond
	// toleratedFailures in a row leave the last status in place.
	toleratedFailures = 2
)

// Report is the outcome of polling one Pod. The zero value means that the
// first poll is still to finish.
type Report struct {
	// Status is nil if the agent does not answer, and Error then says why.
	Status *envelope.Status
	Error  string
	// Since is when the node's part of Status last changed.
	Since time.Time
}

// Poller polls the Pods that it was asked about.
type Poller struct {
	changed      func(plan.Ref)
	client       *http.Client
	prompt, slow lane
	dismissals   workqueue.TypedDelayingInterface[dismissal]

	mu      sync.Mutex
	targets map[plan.Ref]*target
}

// A lane has the objects whose poll is due.
type lane = workqueue.TypedDelayingInterface[plan.Ref]

type target struct {
	lane     lane
	pod      types.UID
	url      string
	expect   string
	interval time.Duration
	failures int
	polled   time.Time
	report   Report
}

// New returns a Poller that calls changed when an object's Report has.
func New(changed func(plan.Ref)) *Poller {
	return &Poller{
		changed:    changed,
		prompt:     workqueue.NewTypedDelayingQueue[plan.Ref](),
		slow:       workqueue.NewTypedDelayingQueue[plan.Ref](),
		dismissals: workqueue.NewTypedDelayingQueue[dismissal](),
		targets:    map[plan.Ref]*target{},
		client: &http.Client{
			Timeout: timeout,
			Transport: &http.Transport{
				DisableKeepAlives:      true,
				DisableCompression:     true,
				MaxResponseHeaderBytes: 16 << 10,
			},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
}

// Report returns what the object's Pod last said, and goes on polling it.
// Whenever expect changes, it is polled often for a while.
func (p *Poller) Report(owner plan.Ref, pod *corev1.Pod, expect string) Report {
	url := agentURL(pod) + "/status"
	p.mu.Lock()
	defer p.mu.Unlock()
	t := p.targets[owner]
	if t == nil || t.pod != pod.UID || t.url != url {
		t = &target{lane: p.prompt, pod: pod.UID, url: url}
		p.targets[owner] = t
	}
	if t.interval == 0 || t.expect != expect {
		t.expect = expect
		t.interval = firstInterval
		t.lane.Add(owner)
	}
	return t.report
}

// Last returns what the object's Pod last said, if it is being polled.
func (p *Poller) Last(owner plan.Ref) Report {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t := p.targets[owner]; t != nil {
		return t.report
	}
	return Report{}
}

// LastPoll returns when the last finished poll of the object's Pod began, or zero.
func (p *Poller) LastPoll(owner plan.Ref) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t := p.targets[owner]; t != nil {
		return t.polled
	}
	return time.Time{}
}

// Forget stops polling for an object.
func (p *Poller) Forget(owner plan.Ref) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.targets, owner)
}

func agentURL(pod *corev1.Pod) string {
	port := envelope.StatusPort
	for _, container := range pod.Spec.Containers {
		for _, declared := range container.Ports {
			if container.Name == plan.AgentContainer && declared.Name == plan.StatusPortName {
				port = int(declared.ContainerPort)
			}
		}
	}
	return "http://" + net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(port))
}

// Start implements manager.Runnable.
func (p *Poller) Start(ctx context.Context) error {
	var running sync.WaitGroup
	for due, workers := range map[lane]int{p.prompt: promptWorkers, p.slow: slowWorkers} {
		for range workers {
			running.Go(func() {
				for owner, done := due.Get(); !done; owner, done = due.Get() {
					p.poll(ctx, due, owner)
					due.Done(owner)
				}
			})
		}
	}
	for range slowWorkers {
		running.Go(func() { p.dismissAll(ctx) })
	}
	<-ctx.Done()
	p.dismissals.ShutDown()
	p.prompt.ShutDown()
	p.slow.ShutDown()
	running.Wait()
	return nil
}

func (p *Poller) poll(ctx context.Context, due lane, owner plan.Ref) {
	p.mu.Lock()
	t := p.targets[owner]
	wanted := t != nil && t.lane == due
	p.mu.Unlock()
	if !wanted {
		return
	}
	started := time.Now()
	status, err := p.fetch(ctx, t.url)
	if ctx.Err() != nil {
		return
	}

	p.mu.Lock()
	changed := t.record(status, err)
	t.polled = started
	t.lane = p.prompt
	if time.Since(started) > slowAfter {
		t.lane = p.slow
	}
	t.lane.AddAfter(owner, t.interval)
	t.interval = min(t.interval*5/4, max(lastInterval, time.Duration(len(p.targets))*idleSpacing))
	p.mu.Unlock()
	if changed {
		p.changed(owner)
	}
}

// record notes the outcome of a poll, and reports whether the Report changed.
func (t *target) record(status *envelope.Status, err error) bool {
	was := t.report
	if err != nil {
		// The first error stays: later ones differ in a port number and the like.
		t.failures++
		if was.Error == "" && (was.Status == nil || t.failures > toleratedFailures) {
			t.report = Report{Error: err.Error()}
		}
		return t.report != was
	}
	t.failures = 0
	if reflect.DeepEqual(status, was.Status) {
		return false
	}
	t.report = Report{Status: status, Since: was.Since}
	if was.Status == nil || !reflect.DeepEqual(status.Node, was.Status.Node) {
		t.report.Since = time.Now()
	}
	return true
}

func (p *Poller) fetch(ctx context.Context, url string) (*envelope.Status, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := p.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered with status %d", url, response.StatusCode)
	}
	status, err := envelope.DecodeStatus(response.Body)
	if err != nil {
		return nil, fmt.Errorf("the answer of %s: %w", url, err)
	}
	return status, nil
}
