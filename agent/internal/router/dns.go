package router

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"reflect"
	"sync/atomic"

	"github.com/tailmoor/tailmoor/agent/internal/role"
	"github.com/tailmoor/tailmoor/agent/internal/sockets"
	"github.com/tailmoor/tailmoor/dnsserver"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/quota"
)

// The bounds on peers' DNS connections and UDP flows. A resolver makes a flow for each query, and
// has its answer long before the flow is evicted.
const maxDNSConnections, maxDNSFlows = 4096, 1024

// nameService runs the DNS server. Calls of apply and close must not overlap.
type nameService struct {
	log      *slog.Logger
	server   *dnsserver.Server
	tcp, udp *flows
	quota    *quota.Quota
	sockets  *sockets.Set
	state    atomic.Pointer[dnsState]

	listener *listener
	listenOn string
	// broken is why the listener is not serving, until apply has opened it again.
	broken atomic.Pointer[error]
}

// dnsState is the outcome of one apply.
type dnsState struct {
	// config is nil if the envelope has no DNS.
	config            *envelope.DNS
	hosts, localHosts hostsFile
	// loaded is true once the server has zones.
	loaded bool
}

func newNameService(opts dnsserver.Options, slots *quota.Quota) *nameService {
	s := &nameService{
		log: opts.Logger, server: dnsserver.New(opts), quota: slots,
		tcp: newFlows(maxDNSConnections), udp: newFlows(maxDNSFlows),
	}
	s.state.Store(&dnsState{})
	return s
}

// apply puts config in force, or on an error leaves all as it was. own are the
// node's addresses.
func (s *nameService) apply(config *envelope.DNS, files role.Files, own []netip.Addr) error {
	if config == nil {
		s.state.Store(&dnsState{})
		return s.setListen("")
	}
	old := s.state.Load()
	oldListen := s.listenOn
	next := &dnsState{
		config:     config,
		hosts:      old.hosts.reloaded(config.HostsFile, config.Domains, files),
		localHosts: old.localHosts.reloaded(config.LocalHostsFile, config.Domains, files),
	}
	if err := s.setListen(config.Listen); err != nil {
		return err
	}
	// A zone without its hosts would deny, with authority, names that exist.
	next.loaded = old.loaded || next.unusable() == nil
	if next.loaded && (!old.loaded || !next.sameZones(old)) {
		source := dnsserver.Source{
			Config:     *config,
			Hosts:      next.hosts.hosts,
			LocalHosts: next.localHosts.hosts,
			Self:       config.Addresses,
		}
		if len(source.Self) == 0 {
			source.Self = own
		}
		if err := s.server.Update(source); err != nil {
			return errors.Join(fmt.Errorf("gateway.dns: %w", err), s.setListen(oldListen))
		}
	}
	next.hosts.logChange(s.log, old.hosts, config.HostsFile)
	next.localHosts.logChange(s.log, old.localHosts, config.LocalHostsFile)
	s.state.Store(next)
	return nil
}

func (d *dnsState) sameZones(other *dnsState) bool {
	return d.hosts.status.Digest == other.hosts.status.Digest &&
		d.localHosts.status.Digest == other.localHosts.status.Digest && reflect.DeepEqual(d.config, other.config)
}

// unusable returns what is wrong with the first bad hosts file.
func (d *dnsState) unusable() error {
	for _, file := range []hostsFile{d.hosts, d.localHosts} {
		if file.status.Error != "" {
			return errors.New(file.status.Error)
		}
	}
	return nil
}

// setListen moves the listener to address, or on an error keeps the old one.
func (s *nameService) setListen(address string) (err error) {
	if s.broken.Load() != nil {
		s.listener.close()
		s.listener = nil
		s.listenOn = ""
	} else if address == s.listenOn {
		return nil
	}
	var next *listener
	was := s.broken.Load()
	if address != "" {
		inTheWay := s.listener != nil && boundTo(address).Port() == boundTo(s.listenOn).Port()
		if inTheWay {
			s.listener.close()
		}
		next, err = listen(address, s.server, s.sockets, s.fail)
		if err != nil {
			if !inTheWay {
				return err
			}
			var reopening error
			s.listener, reopening = listen(s.listenOn, s.server, s.sockets, s.fail)
			if reopening != nil {
				s.fail(reopening)
			}
			return &role.DisruptedError{Cause: errors.Join(err, reopening)}
		}
	}
	s.listener.close()
	s.listener = next
	s.listenOn = address
	s.broken.CompareAndSwap(was, nil)
	return nil
}

func (s *nameService) fail(err error) {
	s.broken.Store(&err)
	s.log.Error("DNS is no longer served", "error", err)
}

func (s *nameService) tcpFlow(src, dst netip.AddrPort) func(net.Conn) {
	return func(conn net.Conn) {
		defer conn.Close()
		f := s.tcp.add(src.Addr(), dst)
		if f == nil {
			return
		}
		defer s.tcp.finish(f)
		// A reset also frees the answers that the peer has not taken.
		if reservation, err := s.quota.Admit(src.Addr(), func() { reset(conn) }); err == nil {
			defer reservation.Release()
			s.server.ServeStream(f.ctx, conn, dnsserver.Peers)
		}
	}
}

func (s *nameService) udpFlow(src, dst netip.AddrPort) func(net.Conn) {
	return func(conn net.Conn) {
		defer conn.Close()
		if f := s.udp.add(src.Addr(), dst); f != nil {
			defer s.udp.finish(f)
			s.server.ServeFlow(f.ctx, conn, dnsserver.Peers)
		}
	}
}

func (s *nameService) close() {
	s.listener.close()
	s.udp.close()
	s.tcp.close()
}
