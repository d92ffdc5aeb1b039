package model_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// perNamespace ingresses share a namespace and a certificate.
const perNamespace = 20

// A fleet is a world that grows under a measured controller.
type fleet struct {
	world
	usage     func() usage
	events    func() []watch.Event
	ingresses []plan.Ref
}

// cost is what one size has taken.
type cost struct {
	// To get there from nothing.
	elapsed, cpu                      time.Duration
	calls, reconciles, headscaleCalls int
	mapped                            uint64
	// While idle, for each reading of Headscale.
	heap                     uint64
	idleCPU                  time.Duration
	idleCalls, idleHeadscale float64
	// For an edit of who is allowed, and then one of the backend.
	editWrites, editReconciles int
	editDelay                  time.Duration
}

var largeSize = flag.Int("ingresses", 1000, "the larger size of TestScale under SOAK=full")

// TestScale grows one fleet to a small and then a large size, and compares what each has cost.
func TestScale(t *testing.T) {
	small, large, sites := 2, 8, 3
	if full {
		small = 100
		large = *largeSize
		sites = 200
	}
	fixture.The.StopController(t)
	t.Cleanup(fixture.The.StartController)
	f := &fleet{world: newWorld(t)}
	f.events = f.Record(&v1alpha1.TailnetIngressList{})
	f.usage = f.startMeasured()
	f.Condition(f.Tailnet(), "PolicyApplied=True")
	f.quiet()

	started := time.Now()
	f.addSites(sites)
	a := f.growTo(small, cost{elapsed: time.Since(started)})
	b := f.growTo(large, a)

	t.Logf("%-42s %10d %10d %6s", fmt.Sprintf("ingresses, with %d sites", sites), small, large, "ratio")
	row := func(what string, a, b float64) { t.Logf("%-42s %10.1f %10.1f %6.1f", what, a, b, b/a) }
	row("seconds until all are ready", a.elapsed.Seconds(), b.elapsed.Seconds())
	row("CPU seconds until then", a.cpu.Seconds(), b.cpu.Seconds())
	row("reconciles until then", float64(a.reconciles), float64(b.reconciles))
	row("calls to Kubernetes until then", float64(a.calls), float64(b.calls))
	row("calls to Headscale until then", float64(a.headscaleCalls), float64(b.headscaleCalls))
	row("MiB that the runtime has held at most", float64(a.mapped)/(1<<20), float64(b.mapped)/(1<<20))
	row("MiB of heap and stacks while idle", float64(a.heap)/(1<<20), float64(b.heap)/(1<<20))
	row("CPU ms for each poll while idle", a.idleCPU.Seconds()*1000, b.idleCPU.Seconds()*1000)
	row("calls to Kubernetes for each poll while idle", a.idleCalls, b.idleCalls)
	row("calls to Headscale for each poll while idle", a.idleHeadscale, b.idleHeadscale)
	row("writes for two edits", float64(a.editWrites), float64(b.editWrites))
	row("ms until one edit is in its envelope", a.editDelay.Seconds()*1000, b.editDelay.Seconds()*1000)
	row("reconciles of its object for two edits", float64(a.editReconciles), float64(b.editReconciles))

	// How often a reconciliation loses a race, or finds its object waiting, varies from run to run.
	const slack = 1.5
	growth := float64(large) / float64(small)
	inProportion := func(what string, a, b float64) {
		if b > slack*growth*a {
			t.Errorf("%.0f times the ingresses took %.1f times the %s", growth, b/a, what)
		}
	}
	inProportion("calls to Kubernetes", float64(a.calls), float64(b.calls))
	inProportion("calls to Headscale", float64(a.headscaleCalls), float64(b.headscaleCalls))
	if full {
		inProportion("CPU time", a.cpu.Seconds(), b.cpu.Seconds())
		inProportion("heap", float64(a.heap), float64(b.heap))
	}
}

func (f *fleet) addSites(count int) {
	for i := range count {
		prefix := fmt.Sprintf("10.1.%d.0/24", i)
		f.addRouter(fmt.Sprint("router-", i), []string{"tag:fabric"}, prefix)
		f.Declare(f.Site(fmt.Sprint(i)), `{owner: netops, prefixes: [`+prefix+`]}`)
	}
	for i := range count {
		f.Ready(f.Site(fmt.Sprint(i)))
	}
}

const fleetSpec = `{allowFrom: ["group:staff"], tls: {secretName: tls}, ` +
	`exposes: [{name: web, port: 443, mode: http, backend: {service: web, port: 80}}]}`

// growTo declares ingresses as fast as it can, and adds what that takes to the cost so far.
func (f *fleet) growTo(size int, c cost) cost {
	started, namespace := time.Now(), ""
	for i := len(f.ingresses); i < size; i++ {
		if namespace == "" || i%perNamespace == 0 {
			namespace = f.addTenant(fmt.Sprint(i))
			f.T.Cleanup(f.stopAgents(namespace))
		}
		f.ingresses = append(f.ingresses, f.Declare(plan.Ref{
			Kind:      v1alpha1.KindTailnetIngress,
			Namespace: namespace,
			Name:      fmt.Sprint("web-", i),
		}, fleetSpec))
	}
	// Each wait has its own deadline, so only a standstill fails.
	for seen := len(f.events()); f.ready() < size; seen = len(f.events()) {
		f.Until("some ingress has got further", func() bool { return len(f.events()) > seen || f.ready() == size })
		time.Sleep(time.Duration(size-f.ready()) * 10 * time.Millisecond)
	}
	c.elapsed += time.Since(started)
	c.headscaleCalls += len(slices.DeleteFunc(f.Headscale.Calls(), isPoll))
	for _, u := range f.quiet() {
		c.cpu += u.CPU
		c.calls += total(u.Reads) + total(u.Writes)
		c.reconciles += total(u.Reconciles)
	}
	f.idle(&c)
	f.edit(&c, f.ingresses[size-1])
	f.Headscale.ResetCalls()
	return c
}

// stopAgents does the garbage collector's work.
func (f *fleet) stopAgents(namespace string) func() {
	return func() {
		_ = f.Client.DeleteAllOf(context.Background(), &appsv1.Deployment{}, client.InNamespace(namespace))
	}
}

func (f *fleet) ready() int {
	ready := map[string]bool{}
	for _, in := range only[*v1alpha1.TailnetIngress](history(f.events()).objects()) {
		ready[in.Name] = true
		if !meta.IsStatusConditionTrue(in.Status.Conditions, v1alpha1.ConditionReady) {
			delete(ready, in.Name)
		}
	}
	return len(ready)
}

// quiet waits for a while without a write, and returns the usage up to it.
func (f *fleet) quiet() []usage {
	periods := []usage{f.usage()}
	f.Eventually("the controller is idle", func() error {
		// In a large fleet the policy's writer pauses for seconds between its writes.
		f.Polls(2 + len(f.ingresses)/250)
		u := f.usage()
		if len(u.Writes) == 0 {
			return nil
		}
		periods = append(periods, u)
		return fmt.Errorf("it writes to %v", u.Writes)
	})
	return periods
}

func isPoll(call tailnet.Call) bool {
	return call.Method == http.MethodGet &&
		slices.Contains([]string{"/api/v1/node", "/api/v1/user", "/api/v1/policy"}, call.Path)
}

// idle checks that an idle controller writes nothing, and only polls Headscale.
func (f *fleet) idle(c *cost) {
	f.Headscale.ResetCalls()
	started := time.Now()
	f.Polls(3)
	u := f.usage()
	calls := f.Headscale.Calls()
	polls := f.Headscale.CountCalls(http.MethodGet, "/api/v1/policy")
	c.mapped = u.Mapped
	c.heap = u.Heap
	c.idleCPU = u.CPU / time.Duration(polls)
	c.idleCalls = float64(total(u.Reads)) / float64(polls)
	c.idleHeadscale = float64(len(calls)) / float64(polls)
	if len(u.Writes) > 0 {
		f.T.Errorf("while idle with %d ingresses, the controller wrote to %v", len(f.ingresses), u.Writes)
	}
	// The preflight is repeated every few minutes.
	due := 3*int(time.Since(started)/fixture.PollInterval+1) + 1
	if len(calls) > due || len(slices.DeleteFunc(slices.Clone(calls), isPoll)) > 1 {
		f.T.Errorf("while idle with %d ingresses, Headscale had the calls %v, want no more than %d, for polls",
			len(f.ingresses), calls, due)
	}
	for name := range u.Reconciles {
		if strings.HasPrefix(name, "plan ") {
			f.T.Errorf("while idle with %d ingresses, the controller planned", len(f.ingresses))
		}
	}
}

// edit changes one ingress's policy entry and agent, and checks that no other object is looked at.
func (f *fleet) edit(c *cost, ref plan.Ref) {
	started := time.Now()
	f.Patch(ref, strings.Replace(fleetSpec, "group:staff", "group:admins", 1))
	f.Until("the edit is in the envelope", func() bool {
		files := &corev1.ConfigMap{}
		f.Get(ref.Namespace, ref.WorkloadName(), files)
		return strings.Contains(files.Data[plan.KeyEnvelope], "group:admins")
	})
	c.editDelay = time.Since(started)
	f.Patch(ref, strings.NewReplacer("port: 80", "port: 8080", "group:staff", "group:admins").Replace(fleetSpec))
	f.Ready(ref)
	reconciles := map[string]int{}
	c.editWrites = 0
	for _, u := range f.quiet() {
		c.editWrites += total(u.Writes)
		for pass, count := range u.Reconciles {
			reconciles[pass] += count
		}
		for path := range u.Writes {
			expected := []string{ref.Name, "/events", "-rendered", "-written", "-headscale", "/tailnets/"}
			if !slices.ContainsFunc(expected, func(part string) bool { return strings.Contains(path, part) }) {
				f.T.Errorf("an edit of %s led to a write to %s", ref, path)
			}
		}
	}
	// These are the Tailnet's own.
	maps.DeleteFunc(reconciles, func(pass string, _ int) bool {
		return strings.HasSuffix(pass, " "+f.Name)
	})
	c.editReconciles = total(reconciles)
	if len(reconciles) != 1 || reconciles["tailnetingress "+ref.Name] == 0 {
		f.T.Errorf("an edit of %s led to the reconciles %v", ref, reconciles)
	}
}
