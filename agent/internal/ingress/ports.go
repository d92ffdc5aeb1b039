package ingress

import (
	"context"
	"errors"
	"net"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/tcpproxy"
	"github.com/tailmoor/tailmoor/proxy/udpproxy"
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
	forwarder *tcpproxy.Forwarder // for a TCP target
	datagrams *udpproxy.Forwarder // for a UDP target
}

// setPorts opens, repoints and closes ports, and leaves the others alone. A port
// that cannot be opened holds up no other, and the next call tries it again.
func (r *Role) setPorts(e *envelope.Envelope, gates map[string]*access.Gate) error {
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
	var failures []error
	for key, t := range wanted {
		dest := r.destination(t, gates[t.Name])
		if p := r.ports[key]; p != nil {
			r.repoint(p, t, dest)
		} else if err := r.open(key, t, dest); err != nil {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

func (r *Role) open(key portKey, t envelope.Target, dest proxy.Destination) error {
	p := &port{target: t}
	var (
		serve func(net.Listener) error
		err   error
	)
	switch t.Mode {
	case envelope.ModeHTTP:
		serve = r.web.Serve
		p.listener, err = r.env.Node.Listen(key.number, nil)
	case modeRedirect:
		serve = r.web.ServeRedirects
		p.listener, err = r.env.Node.Listen(key.number, nil)
	case envelope.ModeTCP:
		opts := tcpproxy.Options{Observe: r.observeConn, Logger: r.env.Logger, Quota: r.env.Quota}
		p.forwarder = tcpproxy.NewForwarder(dest, opts)
		serve = p.forwarder.Serve
		p.listener, err = r.env.Node.Listen(key.number, p.forwarder.Admits)
	case envelope.ModeUDP:
		opts := r.env.UDPOptions()
		p.datagrams = udpproxy.NewForwarder(dest, opts)
		serve = p.datagrams.Serve
		p.listener, err = r.env.Node.ListenUDP(key.number)
	}
	if err != nil {
		return err
	}
	r.ports[key] = p
	// The node's listeners fail only by being closed.
	r.wg.Go(func() { _ = serve(p.listener) })
	return nil
}

// repoint sends a port's new connections to t. Open UDP flows follow too, since
// a busy one would never end by itself.
func (r *Role) repoint(p *port, t envelope.Target, dest proxy.Destination) {
	was := p.target
	p.target = t
	switch {
	case p.forwarder != nil:
		p.forwarder.Update(dest)
	case p.datagrams != nil:
		p.datagrams.Update(dest)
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

func (r *Role) destination(t envelope.Target, gate *access.Gate) proxy.Destination {
	network := "tcp"
	if t.Mode == envelope.ModeUDP {
		network = "udp"
	}
	return proxy.Destination{
		Target: t.Name, ProxyProtocol: t.ProxyProtocol, Gate: gate,
		Dial: func(ctx context.Context) (net.Conn, error) { return r.dial(ctx, network, t.Backend.Address) },
	}
}
