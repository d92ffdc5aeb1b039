package egress

import (
	"context"
	"errors"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tailmoor/tailmoor/agent/internal/node"
	"github.com/tailmoor/tailmoor/envelope"
)

// absentRouter has no route until back.
type absentRouter struct {
	fakeTailnet
	away bool
	back time.Time
}

func (r *absentRouter) RouterAway(netip.Addr) bool { return r.away && time.Now().Before(r.back) }

func (r *absentRouter) Route(a netip.Addr) (node.Route, bool) {
	if time.Now().Before(r.back) {
		return node.Route{}, false
	}
	return r.fakeTailnet.Route(a)
}

func TestAConnectionWaitsOnlyForARouterThatIsAway(t *testing.T) {
	const limit = 10 * time.Second
	for name, c := range map[string]struct {
		away           bool
		absence, takes time.Duration
		want           error
	}{
		"it returns":         {away: true, absence: 3 * time.Second, takes: 3 * time.Second},
		"it stays away":      {away: true, absence: time.Hour, takes: limit, want: node.ErrNoRoute},
		"none has the route": {absence: 3 * time.Second, want: node.ErrNoRoute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				router := &absentRouter{away: c.away, back: began.Add(c.absence)}
				to := &target{
					resolver: newResolver(envelope.EgressTarget{Address: "10.20.0.53", Port: 53}, router),
					names:    func() node.Names { return node.Names{} },
				}
				ctx, cancel := context.WithTimeout(t.Context(), limit)
				defer cancel()
				conn, err := to.dial(ctx)
				if err == nil {
					conn.Close()
				}
				if took := time.Since(began); !errors.Is(err, c.want) || took != c.takes {
					t.Errorf("got %v after %s, want %v after %s", err, took, c.want, c.takes)
				}
			})
		})
	}
}
