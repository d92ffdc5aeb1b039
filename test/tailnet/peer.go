package tailnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"reflect"
	"sync"

	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"tailscale.com/client/local"
	"tailscale.com/ipn"
	"tailscale.com/tsnet"
)

// PeerOptions describes a [Peer]. At most one of User, Tags and AuthKey is set;
// with none, the peer relies on the state in Dir.
type PeerOptions struct {
	// Hostname is "peer" by default.
	Hostname string
	// User is a name such as "demo@". The user is created if need be.
	User    string
	Tags    []string
	AuthKey string
	// Routes are advertised, and served by what listens on their addresses.
	Routes []netip.Prefix
	// Dir keeps the peer's identity. By default it lasts as long as the tailnet.
	Dir string
}

// Peer is a real Tailscale client that accepts subnet routes.
type Peer struct {
	ID         string
	IPv4, IPv6 netip.Addr

	server *tsnet.Server
	client *local.Client
	// transport is the client's. tsnet's own would keep a connection that was dialled for a cancelled call.
	transport http.Transport
	close     func() error
	// greeted holds the addresses whose node is known to be ready for a handshake.
	greeted sync.Map
}

// Join starts a peer, and returns once others can reach it through the relay.
func (t *Tailnet) Join(ctx context.Context, options PeerOptions) (*Peer, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	server, err := t.newServer(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("joining the tailnet: %w", err)
	}
	p := &Peer{server: server}
	p.close = sync.OnceValue(func() error {
		// With the link up, tsnet hangs on the resets of more than 512 connections.
		if s, err := p.stack(); err == nil {
			_ = s.DisableNIC(onlyNIC) // It fails only for an unknown one.
		}
		p.transport.CloseIdleConnections()
		return server.Close()
	})
	if err := p.connect(ctx, t.relay, options.Routes); err != nil {
		return nil, errors.Join(fmt.Errorf("joining the tailnet as %q: %w", server.Hostname, err), p.Close())
	}
	return p, t.adopt(p)
}

func (t *Tailnet) newServer(ctx context.Context, options PeerOptions) (server *tsnet.Server, err error) {
	server = &tsnet.Server{
		ControlURL: t.URL, Hostname: cmp.Or(options.Hostname, "peer"), AuthKey: options.AuthKey, Dir: options.Dir,
		Logf: t.logf, UserLogf: t.logf,
	}
	hasUser, hasTags, hasKey := options.User != "", len(options.Tags) > 0, options.AuthKey != ""
	switch {
	case hasUser && hasTags, hasKey && (hasUser || hasTags):
		err = errors.New("a peer takes only one of User, Tags and AuthKey")
	case hasUser:
		server.AuthKey, err = t.UserKey(ctx, options.User)
	case hasTags:
		server.AuthKey, err = t.TaggedKey(ctx, options.Tags...)
	case !hasKey && options.Dir == "":
		err = errors.New("a peer needs User, Tags, AuthKey, or a Dir with saved state")
	}
	if err == nil && server.Dir == "" {
		server.Dir, err = os.MkdirTemp(t.dir, "peer-")
	}
	if err != nil {
		return nil, err
	}
	return server, server.Start()
}

func (p *Peer) connect(ctx context.Context, relay *relay, routes []netip.Prefix) (err error) {
	p.client, err = p.server.LocalClient()
	if err != nil {
		return err
	}
	p.transport.DialContext = p.client.Dial
	p.client.Transport = &p.transport
	status, err := p.server.Up(ctx)
	if err != nil {
		return err
	}
	p.ID = string(status.Self.ID)
	p.IPv4, p.IPv6 = p.server.TailscaleIPs()
	if err := p.answerForRoutes(); err != nil {
		return err
	}
	if err := p.SetRoutes(ctx, routes...); err != nil {
		return err
	}
	return retry(ctx, func(context.Context) error {
		if !relay.derp.IsClientConnectedForTest(status.Self.PublicKey) {
			return errors.New("not connected to the relay")
		}
		return nil
	})
}

const onlyNIC = 1

func (p *Peer) stack() (*stack.Stack, error) {
	field := reflect.ValueOf(p.server.Sys().Netstack.Get()).Elem().FieldByName("ipstack")
	if !field.IsValid() || field.Type() != reflect.TypeFor[*stack.Stack]() {
		return nil, errors.New("this version of tsnet keeps its network stack elsewhere")
	}
	return (*stack.Stack)(field.UnsafePointer()), nil
}

// answerForRoutes lets listeners send from routed addresses. Netstack otherwise
// owns such an address only for moments, and has no exported switch for that.
func (p *Peer) answerForRoutes() error {
	s, err := p.stack()
	if err != nil {
		return err
	}
	if err := s.SetSpoofing(onlyNIC, true); err != nil {
		return fmt.Errorf("answering for routed addresses: %s", err)
	}
	return nil
}

// SetRoutes replaces the routes that the peer advertises. The control server
// hears of it a moment later.
func (p *Peer) SetRoutes(ctx context.Context, routes ...netip.Prefix) error {
	_, err := p.client.EditPrefs(ctx, &ipn.MaskedPrefs{
		Prefs:              ipn.Prefs{AdvertiseRoutes: routes, RouteAll: true},
		AdvertiseRoutesSet: true, RouteAllSet: true,
	})
	return err
}

// Listen listens on the tailnet: on ":port" for the peer's own addresses, or on
// "address:port" for one of them or one inside its routes.
func (p *Peer) Listen(network, addr string) (net.Listener, error) {
	return p.server.Listen(network, addr)
}

// ListenPacket is [Peer.Listen] for UDP, and needs an address.
func (p *Peer) ListenPacket(network, addr string) (net.PacketConn, error) {
	return p.server.ListenPacket(network, addr)
}

// TSNet returns the node itself. Its Dial, unlike the peer's, falls back to the host's network.
func (p *Peer) TSNet() *tsnet.Server { return p.server }

// Close stops the peer without logging it out.
func (p *Peer) Close() error { return p.close() }
