package httpproxy

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/tailmoor/tailmoor/proxy/balance"
	"github.com/tailmoor/tailmoor/proxy/internal/upstream"
)

// choice is where a request goes.
type choice struct {
	backend *backend
	// member is nil if the backend has none to offer.
	member *member
	// byCookie is the member that the client's cookie names, if any.
	byCookie *member
}

// choose prefers the member that has the client's login, then the one that its
// cookie names, and only then goes by weight and turn.
func (x *exchange) choose(r *route) choice {
	for _, b := range r.backends {
		if m := x.loggedIn(b); m != nil {
			return choice{backend: b, member: m, byCookie: x.namedByCookie(b)}
		}
	}
	for _, b := range r.backends {
		if m := x.namedByCookie(b); m != nil {
			return choice{backend: b, member: m, byCookie: m}
		}
	}
	c := choice{backend: r.backends[r.weights.Pick()]}
	if c.backend.group != nil {
		c.member = c.backend.group.Pick(nil)
	}
	return c
}

func (x *exchange) loggedIn(b *backend) *member {
	if b.group == nil || b.drained || !x.conn.logins.used.Load() {
		return nil
	}
	return b.group.Find(func(m *member) bool { return x.conn.logins.has(m.Connections) })
}

func (x *exchange) namedByCookie(b *backend) *member {
	if b.affinity == nil || b.group == nil || b.drained {
		return nil
	}
	for _, cookie := range x.in.CookiesNamed(b.affinity.Cookie) {
		if m := b.group.Find(func(m *member) bool { return m.Key != "" && m.Key == cookie.Value }); m != nil {
			return m
		}
	}
	return nil
}

// roundTrip sends a request to the chosen member, and to others as long as it has
// reached none. release is for when the response is closed.
func (x *exchange) roundTrip(
	ctx context.Context, r *route, c choice, out *http.Request,
) (resp *http.Response, release func(), err error) {
	if c.backend.err != nil {
		return nil, nil, c.backend.err
	}
	var tried []*member
	err = balance.ErrNoEndpoint
	for m := c.member; m != nil; m = c.backend.group.Pick(tried) {
		resp, release, err = x.conn.send(ctx, m.Connections, r.headerTimeout, out)
		if err == nil {
			x.bind(c, m)
			return resp, release, nil
		}
		if !isUnsent(err) {
			break
		}
		if next := x.conn.server.routes.Load().current(r); next != nil && c.backend.group.needsTLS.Load() {
			if again, ok := x.chooseAgain(next, c.backend); ok && next.kubernetes == r.kubernetes {
				return x.roundTrip(ctx, next, again, out)
			}
		}
		m.Failed()
		tried = append(tried, m)
		if time.Since(x.start) >= upstream.ConnectTimeout {
			break
		}
	}
	return nil, nil, err
}

func isUnsent(err error) bool {
	_, unsent := errors.AsType[*upstream.UnsentError](err)
	return unsent
}

// chooseAgain finds a backend in the route's next version for a request that was made for old.
// Only a namesake will do if the request has one backend's headers, or would need another's lease.
func (x *exchange) chooseAgain(next *route, old *backend) (choice, bool) {
	c := x.choose(next)
	if c.backend.name == old.name {
		return c, true
	}
	for _, b := range next.backends {
		if b.name == old.name && b.group != nil {
			return choice{backend: b, member: b.group.Pick(nil)}, true
		}
	}
	return c, c.backend.status == 0 && c.backend.lease == nil && len(c.backend.request)+len(old.request) == 0
}

// bind has the response give the client a cookie for m, unless it has that already.
func (x *exchange) bind(c choice, m *member) {
	affinity := c.backend.affinity
	if affinity == nil || m.Key == "" || m == c.byCookie {
		return
	}
	cookie := http.Cookie{
		Name: affinity.Cookie, Value: m.Key, Path: affinity.Path,
		MaxAge:   int(time.Duration(affinity.MaxAge).Seconds()),
		SameSite: sameSiteModes[affinity.SameSite],
		Secure:   affinity.Secure || !x.conn.listener.plaintext,
		HttpOnly: true,
	}
	if cookie.Path == "" {
		cookie.Path = "/"
	}
	x.setCookie = cookie.String()
}

var sameSiteModes = map[string]http.SameSite{
	"Strict": http.SameSiteStrictMode, "Lax": http.SameSiteLaxMode, "None": http.SameSiteNoneMode,
}
