package proxy

import (
	"errors"
	"net/netip"
	"testing"
)

func TestTheAccessCheckAllocatesNothing(t *testing.T) {
	caller := NewCaller(Identity{Login: "user@example.test", Name: "Zoë", Node: "laptop"}, []string{"wiki", "git"})
	s := NewHTTPServer(HTTPOptions{Identify: func(netip.Addr) *Caller { return caller }})
	x := &exchange{conn: &frontConn{address: netip.MustParseAddr("100.64.0.1")}}
	for want, site := range map[error]*site{
		nil:           {target: "git", restricted: true, identityHeaders: true},
		errNotGranted: {target: "vault", restricted: true},
	} {
		var got error
		allocations := testing.AllocsPerRun(1000, func() {
			got = s.authorize(x, site, 0)
			x.pass.surrender()
		})
		if allocations != 0 || !errors.Is(got, want) {
			t.Errorf("%s: %v allocations and %v, want none and %v", site.target, allocations, got, want)
		}
	}
}
