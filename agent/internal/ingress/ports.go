package ingress

import (
	"context"
	"net"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
)

// port is one open port on the tailnet.
type port struct {
	mode      envelope.Mode
	listener  net.Listener
	forwarder *proxy.Forwarder // for a TCP target
}

// setPorts opens, repoints and closes ports, and leaves the others alone.
func (r *Role) setPorts(targets []envelope.Target) error {
	wanted := map[uint16]envelope.Target{}
	for _, t := range targets {
		wanted[t.Port] = t
	}
	for number, p := range r.ports {
		if wanted[number].Mode != p.mode {
			r.remove(p)
			delete(r.ports, number)
		}
	}
	for number, t := range wanted {
		switch p := r.ports[number]; {
		case p == nil:
			// Only this role listens on the node, so the port is free.
			listener, err := r.env.Node.Listen(number)
			if err != nil {
				return err
			}
			r.ports[number] = r.serve(listener, t)
		case p.forwarder != nil:
			p.forwarder.Update(r.destination(t))
		}
	}
	return nil
}

func (r *Role) serve(listener net.Listener, t envelope.Target) *port {
	p := &port{mode: t.Mode, listener: listener}
	serve := r.web.Serve
	if t.Mode == envelope.ModeTCP {
		p.forwarder = proxy.NewForwarder(r.destination(t), proxy.ForwarderOptions{Observe: r.observeConn, Logger: r.env.Logger})
		serve = p.forwarder.Serve
	}
	// The node's listeners fail only by being closed.
	r.wg.Go(func() { _ = serve(listener) })
	return p
}

// remove closes a port. Its TCP connections get the drain timeout to finish;
// HTTP connections stay, and each request on them meets the new routes.
func (r *Role) remove(p *port) {
	_ = p.listener.Close() // It cannot fail.
	if p.forwarder == nil {
		return
	}
	r.wg.Go(func() {
		ctx, cancel := context.WithTimeout(r.removed, r.env.DrainTimeout)
		defer cancel()
		r.noteCut(p.forwarder.Shutdown(ctx))
	})
}

func (r *Role) destination(t envelope.Target) proxy.Destination {
	return proxy.Destination{Target: t.Name, Dial: func(ctx context.Context) (net.Conn, error) {
		return r.dial(ctx, "tcp", t.Backend.Address)
	}}
}
