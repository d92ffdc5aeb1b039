package httpproxy

import (
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/internal/upstream"
)

// refusedWith reports whether err is a refusal that mentions reason, or nil if there is no reason.
func refusedWith(err error, reason string) bool {
	if reason == "" {
		return err == nil
	}
	return errors.Is(err, access.ErrRefused) && strings.Contains(err.Error(), reason)
}

func TestTheAccessCheckAllocatesNothing(t *testing.T) {
	caller := access.NewCaller(
		access.Identity{Login: "user@example.test", Name: "Zoë", Node: "laptop"},
		[]string{"wiki", "git"},
	)
	s := NewServer(Options{Identify: func(netip.Addr) *access.Caller { return caller }})
	x := &exchange{conn: &frontConn{address: netip.MustParseAddr("100.64.0.1")}}
	table := new(routeTable)
	restricted := func(name string) access.Rule { return access.RuleOf(&envelope.Route{ID: name, Restricted: true}) }
	for want, route := range map[string]*route{
		"":               {target: "git", rule: restricted("git"), identityHeaders: true},
		"does not grant": {target: "vault", rule: restricted("vault")},
	} {
		var got error
		allocations := testing.AllocsPerRun(1000, func() {
			got = s.authorize(x, table, route, 0)
			x.permit.release()
		})
		if allocations != 0 || !refusedWith(got, want) {
			t.Errorf("%s: %v allocations and %v, want none and %q", route.target, allocations, got, want)
		}
	}
}

func TestCheckingSetsAndFieldsAllocatesNothing(t *testing.T) {
	caller := access.NewCaller(access.Identity{Tags: []string{"tag:ci"}}, nil)
	s := NewServer(Options{Identify: func(netip.Addr) *access.Caller { return caller }})
	x := &exchange{conn: &frontConn{address: netip.MustParseAddr("100.64.0.1")}, start: time.Now()}
	sets := access.NewSets([]envelope.Callers{
		{Name: "people", Users: []uint64{1}, Prefixes: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}},
		{Name: "machines", Tags: []string{"tag:ci"}, Until: x.start.Add(time.Hour)},
	})
	table := &routeTable{sets: sets}
	header := map[string][]string{"Authorization": {"Bearer x, y"}}
	for want, allow := range map[string][]string{"": {"people", "machines"}, "in none of": {"people"}} {
		route := &route{rule: access.RuleOf(&envelope.Route{Access: &envelope.Access{Allow: allow}})}
		var got error
		allocations := testing.AllocsPerRun(1000, func() {
			got = s.authorize(x, table, route, 0)
			x.permit.release()
			upstream.SendsLogin(header)
			envelope.ClaimHeader("X-Authentik-Csrf")
		})
		if allocations != 0 || !refusedWith(got, want) {
			t.Errorf("%q: %v allocations and %v, want none and %q", allow, allocations, got, want)
		}
	}
}
