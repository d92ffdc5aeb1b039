package ingress

import (
	"context"
	"net"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
)

const (
	redirectPort = 80
	// modeRedirect stands for redirectHTTP among the modes of the ports.
	modeRedirect envelope.Mode = "redirect"
)

// portKey tells apart a TCP and a UDP port of one number.
type portKey struct {
	number uint16
	udp    bool
}

// port is one open port on the tailnet.
type port struct {
	target    envelope.Target
	listener  net.Listener
	forwarder *proxy.Forwarder    // for a TCP target
	datagrams *proxy.UDPForwarder // for a UDP target
}

// setPorts opens, repoints and closes ports, and leaves the others alone.
func (r *Role) setPorts(e *envelope.Envelope) error {
	wanted := map[portKey]envelope.Target{}
	for _, t := range e.Targets {
		wanted[portKey{number: t.Port, udp: t.Mode == envelope.ModeUDP}] = t
	}
	if e.RedirectHTTP {
		wanted[portKey{number: redirectPort}] = envelope.Target{Mode: modeRedirect}
	}
	for key, p := range r.ports {
		if wanted[key].Mode != p.target.Mode {
			r.remove(p)
			delete(r.ports, key)
		}
	}
	for key, t := range wanted {
		if p := r.ports[key]; p != nil {
			r.repoint(p, t)
			continue
		}
		listen := r.env.Node.Listen
		if key.udp {
			listen = r.env.Node.ListenUDP
		}
		// Only this role listens on the node, so the port is free.
		listener, err := listen(key.number)
		if err != nil {
			return err
		}
		r.ports[key] = r.serve(listener, t)
	}
	return nil
}

func (r *Role) serve(listener net.Listener, t envelope.Target) *port {
	p := &port{target: t, listener: listener}
	var serve func(net.Listener) error
	switch t.Mode {
	case envelope.ModeHTTP:
		serve = r.web.Serve
	case modeRedirect:
		serve = r.web.ServeRedirects
	case envelope.ModeTCP:
		p.forwarder = proxy.NewForwarder(r.destination(t), proxy.ForwarderOptions{Observe: r.observeConn, Logger: r.env.Logger, Quota: r.env.Quota})
		serve = p.forwarder.Serve
	case envelope.ModeUDP:
		p.datagrams = proxy.NewUDPForwarder(r.destination(t), proxy.UDPOptions{Observe: r.env.Traffic.ObserveFlow, Logger: r.env.Logger, Quota: r.env.Quota})
		serve = p.datagrams.Serve
	}
	// The node's listeners fail only by being closed.
	r.wg.Go(func() { _ = serve(listener) })
	return p
}

// repoint sends a port's new connections to t. Open UDP flows follow too, since
// a busy one would never end by itself.
func (r *Role) repoint(p *port, t envelope.Target) {
	was := p.target
	p.target = t
	switch {
	case p.forwarder != nil:
		p.forwarder.Update(r.destination(t))
	case p.datagrams != nil:
		p.datagrams.Update(r.destination(t))
		if t.Backend.Address != was.Backend.Address {
			p.datagrams.EndFlows()
		}
	}
}

// remove closes a port. Its TCP connections get the drain timeout to finish;
// HTTP requests under way finish, and the proxy refuses new ones.
func (r *Role) remove(p *port) {
	_ = p.listener.Close() // It cannot fail.
	switch {
	case p.datagrams != nil:
		r.wg.Go(p.datagrams.Shutdown)
	case p.forwarder != nil:
		r.wg.Go(func() {
			ctx, cancel := context.WithTimeout(r.removed, r.env.DrainTimeout)
			defer cancel()
			r.noteCut(p.forwarder.Shutdown(ctx))
		})
	}
}

func (r *Role) destination(t envelope.Target) proxy.Destination {
	network := "tcp"
	if t.Mode == envelope.ModeUDP {
		network = "udp"
	}
	return proxy.Destination{Target: t.Name, ProxyProtocol: t.ProxyProtocol, Dial: func(ctx context.Context) (net.Conn, error) {
		return r.dial(ctx, network, t.Backend.Address)
	}}
}
