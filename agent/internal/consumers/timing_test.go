package consumers

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tailmoor/tailmoor/agent/internal/kube"
)

// failingAPI answers every call with one status. It has no sockets, so tests run on a fake clock.
type failingAPI struct {
	status int
	calls  atomic.Int64
}

func (f *failingAPI) RoundTrip(*http.Request) (*http.Response, error) {
	f.calls.Add(1)
	w := httptest.NewRecorder()
	w.WriteHeader(f.status)
	return w.Result(), nil
}

func gateOver(t *testing.T, api *failingAPI, namespaces ...string) *Gate {
	account := kube.Account{APIServer: "https://api.invalid", Dir: t.TempDir()}
	check(t, os.WriteFile(filepath.Join(account.Dir, "token"), nil, 0o600))
	g := newGate(t, account)
	g.api = kube.APIOver(kube.NewClient(account, api))
	g.Set(namespaces)
	return g
}

// report stands for an event of a watch on the namespace shop.
func (g *Gate) report(uid string, addresses ...netip.Addr) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.changeLocked(g.namespaces["shop"], uid, &pod{addresses: addresses})
}

// hold returns a function that tells what has become of the caller.
func (g *Gate) hold(address netip.Addr) func() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	outcome := "held"
	g.holdLocked(&g.tcp, &caller{
		address: address, size: 1, admit: func(string) { outcome = "admitted" }, refuse: func() { outcome = "refused" },
	})
	return func() string {
		g.mu.Lock()
		defer g.mu.Unlock()
		return outcome
	}
}

var somewhere = netip.MustParseAddr("10.0.0.1")

func TestACallerIsHeldLongerOnlyForAPodThatWasStarting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := gateOver(t, &failingAPI{status: http.StatusServiceUnavailable}, "shop")
		want := func(what string, outcome func() string, want string) {
			t.Helper()
			if got := outcome(); got != want {
				t.Errorf("%s is %s, want %s", what, got, want)
			}
		}
		outsider := g.hold(somewhere)
		time.Sleep(holdTime + time.Second)
		want("an outsider", outsider, "refused")

		g.report("slow")
		first := g.hold(somewhere)
		lastOwner := g.hold(somewhere.Next())
		time.Sleep(startupHoldTime / 2)
		g.report("later", somewhere.Next())
		g.report("slow", somewhere)
		time.Sleep(time.Second)
		want("a slow Pod's first call", first, "admitted")
		want("the call of an address's last owner", lastOwner, "refused")

		g.report("stuck")
		outsider = g.hold(somewhere.Prev())
		time.Sleep(startupHoldTime + time.Second)
		want("an outsider beside a Pod that is stuck", outsider, "refused")
	})
}

func TestPodsAreForgottenWhenTheyAreDeniedButNotInAnOutage(t *testing.T) {
	for status, kept := range map[int]bool{http.StatusServiceUnavailable: true, http.StatusForbidden: false} {
		synctest.Test(t, func(t *testing.T) {
			g := gateOver(t, &failingAPI{status: status}, "shop")
			g.report("web", somewhere)
			time.Sleep(deniedGrace - time.Second)
			if !g.admits(somewhere.String()) {
				t.Errorf("a short run of %d made it forget a Pod", status)
			}
			time.Sleep(time.Hour)
			if got := g.admits(somewhere.String()); got != kept {
				t.Errorf("after an hour of %d, admitted is %t", status, got)
			}
		})
	}
}

func TestRetriesAreBoundedHoweverManyAreHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var namespaces []string
		for i := range 256 {
			namespaces = append(namespaces, "absent-"+strconv.Itoa(i))
		}
		api := &failingAPI{status: http.StatusForbidden}
		g := gateOver(t, api, namespaces...)
		const seconds = 60
		for range seconds {
			g.hold(somewhere)
			time.Sleep(time.Second)
		}
		if calls := api.calls.Load(); calls > 256+seconds*kube.RetriesPerSecond {
			t.Errorf("it made %d calls", calls)
		}
	})
}
