package access

import (
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
)

var (
	alicesAddress = netip.MustParseAddr("100.64.0.1")
	bobsAddress   = netip.MustParseAddr("100.64.0.2")
)

// trailRig has one route, wiki, which admits everyone until two days from now.
type trailRig struct {
	*Trail
	guard   *Guard
	t       *testing.T
	log     strings.Builder
	callers map[netip.Addr]*Caller
	closed  bool
	route   envelope.Route
	now     time.Time
}

func newTrailRig(t *testing.T) *trailRig {
	r := &trailRig{t: t, now: time.Now(), callers: map[netip.Addr]*Caller{
		alicesAddress: NewCaller(Identity{Login: "alice", User: 1, Node: "laptop"}, nil),
		bobsAddress:   NewCaller(Identity{Login: "bob", User: 2, Node: "phone"}, nil),
	}}
	r.guard = NewGuard(func(address netip.Addr) *Caller { return r.callers[address] })
	reaches := func(netip.Addr, uint16, bool) bool { return !r.closed }
	r.Trail = r.guard.KeepTrail(slog.New(slog.NewTextHandler(&r.log, nil)), reaches)
	r.route = envelope.Route{ID: "wiki", Listeners: []string{"https"}, Access: &envelope.Access{Allow: []string{"all"}}}
	all := []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0")}
	r.guard.Update(&envelope.Envelope{
		Callers: []envelope.Callers{{Name: "all", Prefixes: all, Until: r.now.Add(48 * time.Hour)}},
		Routes:  []envelope.Route{r.route},
	})
	return r
}

func (r *trailRig) attempt(from netip.Addr, host string) Attempt {
	return Attempt{Rule: RuleOf(&r.route).On(443, host), Address: from, Protocol: envelope.ProtocolHTTPS}
}

func (r *trailRig) pass(d time.Duration) {
	r.now = r.now.Add(d)
	r.Review(r.now)
}

func (r *trailRig) wantLines(want int, text string) {
	r.t.Helper()
	if got := strings.Count(r.log.String(), text); got != want {
		r.t.Errorf("%d lines have %q, want %d:\n%.2000s", got, text, want, r.log.String())
	}
}

func TestAVisitIsLoggedOnceAndAgainAfterAnHourWithoutUse(t *testing.T) {
	r := newTrailRig(t)
	const line = `msg="access started" user=alice userId=1 node=laptop address=100.64.0.1 protocol=https host=a.test ` +
		"port=443 target=wiki\n"
	attempt := r.attempt(alicesAddress, "a.test")
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() { r.Admitted(attempt) })
	}
	wg.Wait()
	stream := r.Admitted(attempt)
	for range 3 {
		r.pass(visitIdle)
		stream.Touch()
	}
	r.Admitted(attempt)
	r.wantLines(1, line)

	r.pass(time.Second)
	r.pass(visitIdle)
	r.Admitted(attempt)
	r.wantLines(2, line)
	r.wantLines(0, "access ended")
}

func TestTheEndOfAccessIsLoggedOnceWithItsCause(t *testing.T) {
	for cause, change := range map[string]func(*trailRig){
		"in none of":    func(r *trailRig) { r.now = r.now.Add(48 * time.Hour) },
		"has left":      func(r *trailRig) { delete(r.callers, alicesAddress) },
		"another user":  func(r *trailRig) { r.callers[alicesAddress] = r.callers[bobsAddress] },
		"reach the":     func(r *trailRig) { r.closed = true },
		"route is gone": func(r *trailRig) { r.guard.Update(new(envelope.Envelope)) },
	} {
		r := newTrailRig(t)
		visit := r.Admitted(r.attempt(alicesAddress, "a.test"))
		// The node makes a new Caller whenever the policy changes.
		r.callers[alicesAddress] = NewCaller(Identity{Login: "alice", User: 1, Node: "laptop"}, nil)
		r.pass(time.Second)
		r.wantLines(0, "access ended")
		change(r)
		r.pass(time.Second)
		visit.End(ErrEnded)
		r.wantLines(1, `msg="access ended" user=alice userId=1 node=laptop`)
		r.wantLines(1, cause)
	}
}

func TestRepeatedRefusalsAreCounted(t *testing.T) {
	r := newTrailRig(t)
	for range 1000 {
		r.Refused(r.attempt(bobsAddress, "a.test"), errNotAllowed)
	}
	r.pass(time.Second)
	r.wantLines(1, `msg="access refused" user=bob`)
	r.pass(2 * refusalWindow)
	r.wantLines(1, "count=999\n")
	r.Refused(r.attempt(bobsAddress, "a.test"), errNotAllowed)
	r.Refused(r.attempt(bobsAddress, "a.test"), errNotAllowed)
	r.Flush()
	r.wantLines(2, "cause=")
	r.wantLines(1, "count=1\n")
}

func TestAFloodNeitherFillsTheLogNorHidesAnotherCaller(t *testing.T) {
	r := newTrailRig(t)
	routed := netip.MustParseAddr("10.0.0.0")
	const flood = 20_000
	for i := range flood {
		routed = routed.Next()
		for _, a := range []Attempt{r.attempt(bobsAddress, fmt.Sprint(i, ".test")), r.attempt(routed, "a.test")} {
			r.Admitted(a)
			r.Refused(a, errNotAllowed)
		}
	}
	r.Admitted(r.attempt(alicesAddress, strings.Repeat("x", 1<<16)))
	r.Refused(r.attempt(alicesAddress, "a.test"), errNotAllowed)
	r.wantLines(2, "user=alice")
	r.wantLines(0, "xxx")
	r.wantLines(visitLimits.hostsPerCaller+1, `started" user=bob`)
	r.wantLines(refusalLimits.hostsPerCaller+1, `refused" user=bob`)
	r.wantLines(visitLimits.perCaller, `started" address=10.`)
	r.wantLines(refusalLimits.perCaller, `refused" address=10.`)
	r.pass(time.Second)
	r.wantLines(1, fmt.Sprintf("admitted=%d refused=%d\n", flood-visitLimits.perCaller, flood-refusalLimits.perCaller))
}

func TestAllNodesTogetherAreBoundedToo(t *testing.T) {
	r := newTrailRig(t)
	address := bobsAddress
	for range 2 * refusalLimits.total {
		address = address.Next()
		r.callers[address] = r.callers[bobsAddress]
		r.Refused(r.attempt(address, "a.test"), errNotAllowed)
	}
	r.wantLines(refusalLimits.total, "access refused")
	r.pass(2 * refusalWindow)
	r.Refused(r.attempt(alicesAddress, "a.test"), errNotAllowed)
	r.wantLines(1, "user=alice")
}

func TestAKnownCallerCostsNoAllocationAndNoLock(t *testing.T) {
	r := newTrailRig(t)
	attempt := r.attempt(alicesAddress, "a.test")
	both := func() {
		r.Admitted(attempt)
		r.Refused(attempt, errNotAllowed)
	}
	both()
	r.visits.mu.Lock()
	defer r.visits.mu.Unlock()
	r.refusals.mu.Lock()
	defer r.refusals.mu.Unlock()
	if allocations := testing.AllocsPerRun(1000, both); allocations != 0 {
		t.Errorf("%v allocations, want none", allocations)
	}
}

func BenchmarkTheTrailOfAKnownCaller(b *testing.B) {
	r := newTrailRig(nil)
	attempt := r.attempt(alicesAddress, "wiki.docs.ts.example.com")
	for b.Loop() {
		r.Admitted(attempt)
	}
}

func TestTheEndOfAnIdleCallersAccessToAnAPIServerIsLogged(t *testing.T) {
	r := newTrailRig(t)
	r.route.Backends = []envelope.BackendRef{{Name: "api"}}
	e := &envelope.Envelope{
		Callers: []envelope.Callers{
			{Name: "all", AnyUser: true},
			{Name: "alice", Users: []uint64{1}, Login: "alice"},
		},
		Routes:   []envelope.Route{r.route},
		Backends: []envelope.Backend{{Name: "api", Kubernetes: &envelope.Kubernetes{}}},
	}
	r.guard.Update(e)
	r.Admitted(r.attempt(alicesAddress, "a.test"))
	r.pass(time.Second)
	r.wantLines(0, "access ended")

	e.Callers = e.Callers[:1]
	r.guard.Update(e)
	r.pass(time.Second)
	r.wantLines(1, `msg="access ended" user=alice`)
	r.wantLines(1, "has no login")
}
