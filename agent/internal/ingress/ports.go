package ingress

import (
	"context"
	"errors"
	"net"
	"reflect"
	"slices"
	"strconv"

	"github.com/tailmoor/tailmoor/agent/internal/ports"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/balance"
)

// portKey is a port on the tailnet. One whose protocol changes is opened anew, but tls
// counts as https, with which it can share a port.
type portKey struct {
	number   uint16
	protocol envelope.Protocol
}

func (k portKey) String() string { return strconv.Itoa(int(k.number)) + "/" + string(k.protocol) }

// portDialer reaches the backends of a tcp or udp port, or of a tls route.
type portDialer struct {
	*balance.Dialer
	// refs and backends are what it was made from.
	refs     []envelope.BackendRef
	backends []envelope.Backend
}

// setPorts opens, repoints and closes ports, and leaves the others alone. A port
// that cannot be opened holds up no other, and the next call tries it again.
func (r *Role) setPorts(next *applied, gates map[string]*access.Gate) error {
	wanted := next.portRoutes()
	for key := range r.ports.All() {
		if _, stays := wanted[key]; !stays {
			r.ports.Remove(key)
		}
	}
	before := r.dialers
	r.dialers = map[portKey]*portDialer{}
	var failures []error
	for key, route := range wanted {
		var dest proxy.Destination
		if route != nil {
			r.dialers[key] = r.dialerFor(string(key.protocol), route, next, before[key])
			dest = proxy.Destination{
				Target: route.TargetName(), ProxyProtocol: route.ProxyProtocol,
				Gate: gates[route.ID].On(key.number), Dial: r.dialers[key].Dial,
			}
		}
		if p := r.ports.Get(key); p != nil {
			p.Update(dest)
		} else if err := r.open(key, dest); err != nil {
			failures = append(failures, err)
		}
	}
	for key, old := range before {
		if r.dialers[key] != old {
			old.Close()
			r.ports.Get(key).EndFlows()
		}
	}
	return errors.Join(failures...)
}

// portRoutes has every port, with its route if it is a tcp or udp one.
func (a *applied) portRoutes() map[portKey]*envelope.Route {
	routes := map[string]*envelope.Route{}
	for i, route := range a.long.Routes {
		for _, listener := range route.Listeners {
			routes[listener] = &a.long.Routes[i]
		}
	}
	byPort := map[portKey]*envelope.Route{}
	for _, l := range a.long.Listeners {
		key := portKey{number: l.Port, protocol: l.Protocol}
		if l.Protocol == envelope.ProtocolTLS {
			key.protocol = envelope.ProtocolHTTPS
		}
		byPort[key] = nil
		if !key.protocol.IsHTTP() {
			byPort[key] = routes[l.Name]
		}
	}
	return byPort
}

// setStreams returns the destinations of the tls routes, by their IDs.
func (r *Role) setStreams(next *applied, gates map[string]*access.Gate) map[string]proxy.Destination {
	before := r.streamDialers
	r.streamDialers = map[string]*portDialer{}
	streams := map[string]proxy.Destination{}
	for i := range next.long.Routes {
		route := &next.long.Routes[i]
		if next.listeners[route.Listeners[0]].Protocol != envelope.ProtocolTLS {
			continue
		}
		dialer := r.dialerFor("tcp", route, next, before[route.ID])
		r.streamDialers[route.ID] = dialer
		streams[route.ID] = proxy.Destination{
			Target: route.TargetName(), ProxyProtocol: route.ProxyProtocol, Gate: gates[route.ID], Dial: dialer.Dial,
		}
	}
	for id, old := range before {
		if r.streamDialers[id] != old {
			old.Close()
		}
	}
	return streams
}

// dialerFor returns old if that leads to the same places, whatever their names.
func (r *Role) dialerFor(network string, route *envelope.Route, next *applied, old *portDialer) *portDialer {
	d := new(portDialer)
	var leases []context.Context
	for _, ref := range route.Backends {
		backend := next.backends[ref.Name]
		backend.Name = ""
		d.refs = append(d.refs, envelope.BackendRef{Weight: ref.Weight, Status: ref.Status})
		d.backends = append(d.backends, backend)
		leases = append(leases, r.guard.Lease(route.ID, ref.Name))
	}
	if old != nil && slices.Equal(old.Leases, leases) &&
		reflect.DeepEqual(old.refs, d.refs) && reflect.DeepEqual(old.backends, d.backends) {
		return old
	}
	d.Dialer = balance.NewDialer(network, d.refs, d.backends, &r.directory, r.dial)
	d.Leases = leases
	return d
}

func (r *Role) open(key portKey, dest proxy.Destination) error {
	var (
		p        *ports.Port
		listener net.Listener
		err      error
	)
	switch key.protocol {
	case envelope.ProtocolHTTPS, envelope.ProtocolTLS:
		p = ports.ServedBy(func(l net.Listener) error { return r.web.Serve(l, key.number) })
	case envelope.ProtocolHTTP:
		p = ports.ServedBy(func(l net.Listener) error { return r.web.ServePlain(l, key.number) })
	case envelope.ProtocolTCP, envelope.ProtocolUDP:
		p = r.ports.Forwarding(string(key.protocol), dest)
	}
	if key.protocol == envelope.ProtocolUDP {
		listener, err = r.env.Node.ListenUDP(key.number)
	} else {
		listener, err = r.env.Node.Listen(key.number, p.Admits)
	}
	if err == nil {
		r.ports.Serve(key, p, listener)
	}
	return err
}
