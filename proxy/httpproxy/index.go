package httpproxy

import (
	"crypto/tls"
	"log/slog"
	"net/http"
	"net/url"

	"github.com/tailmoor/tailmoor/envelope"
)

// An Index says which routes a [Server] would choose, by the server's own table. It opens no connection.
type Index struct {
	table *routeTable
	specs map[*route]*envelope.Route
}

// NewIndex takes a valid envelope in the long form.
func NewIndex(e *envelope.Envelope) *Index {
	x := &Index{table: emptyRouteTable(), specs: map[*route]*envelope.Route{}}
	b := tableBuilder{
		Config: Config{Envelope: e},
		opts:   Options{Logger: slog.New(slog.DiscardHandler)},
		tls:    new(tls.Config),
		old:    x.table,
		next:   x.table,
	}
	b.routes(func(r *route, spec *envelope.Route, _ *listener) { x.specs[r] = spec })
	return x
}

func (x *Index) site(on envelope.Listener, host string) *site {
	name := hostName(host)
	return x.table.ports[keyOf(on)].listener(name).site(name)
}

// Routes returns those that serve a host on the port of an http, https or tls listener, in order of precedence.
func (x *Index) Routes(on envelope.Listener, host string) (all []*envelope.Route) {
	if s := x.site(on, host); s != nil {
		for _, r := range s.routes {
			all = append(all, x.specs[r])
		}
	}
	return all
}

// Match returns the one of those that takes a GET without headers, or nil.
func (x *Index) Match(on envelope.Listener, host string, target *url.URL) *envelope.Route {
	return x.specs[x.site(on, host).match(&http.Request{Method: http.MethodGet, URL: target}, target.EscapedPath())]
}
