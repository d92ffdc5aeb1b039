package dnsserver

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"

	"github.com/tailmoor/tailmoor/envelope"
)

// View selects the names that a client sees.
type View int

// The views.
const (
	// Peers are clients on the tailnet. For them, local hosts do not exist.
	Peers View = iota
	// Local clients also see Source.LocalHosts.
	Local
)

// Options configure a Server for its whole life. All are optional.
type Options struct {
	// Dial reaches upstreams over "udp" and "tcp".
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Observe is called for each answer, concurrently. It must not block.
	Observe func(QueryRecord)
	// Logger is told when an upstream fails or recovers.
	Logger *slog.Logger
}

// QueryRecord describes an answered query.
type QueryRecord struct {
	// Zone is the configured zone that the name lies in, if any.
	Zone      string
	View      View
	TCP       bool
	Forwarded bool
	Rcode     int
}

// Source is all that the zones are built from. Of several sources for one
// name, the first of Config.Records, LocalHosts and Hosts has it whole. Hosts
// outside every zone and domain are not served.
type Source struct {
	// Config gives the zones and records. Its files and listeners are for the
	// caller to open.
	Config            envelope.DNS
	Hosts, LocalHosts Hosts
	// Self are the addresses of the name server, ns.<zone>, unless another
	// source has that name.
	Self []netip.Addr
}

// Server answers queries. Until its first Update, it answers SERVFAIL.
type Server struct {
	opts   Options
	tables atomic.Pointer[[2]table] // by View

	mu         sync.Mutex // serialises Update
	serial     uint32
	forwarders map[string]*forwarder // by apex
}

// New returns a server with no zones.
func New(opts Options) *Server {
	if opts.Dial == nil {
		opts.Dial = new(net.Dialer).DialContext
	}
	if opts.Observe == nil {
		opts.Observe = func(QueryRecord) {}
	}
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	return &Server{opts: opts}
}

// Update replaces all zones in one step. On an error the old ones stay.
func (s *Server) Update(src Source) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The clock keeps the serial rising across restarts.
	serial := max(s.serial+1, uint32(time.Now().Unix()))
	zones, err := s.zones(src.Config, serial)
	if err != nil {
		return err
	}
	domains, err := domainZones(src.Config.Domains, below("ns", zones[0].apex), serial)
	if err != nil {
		return err
	}
	static, err := staticLayer(src.Config.Records)
	if err != nil {
		return err
	}
	hosts := hostsLayer(src.Hosts)
	self := layer{}
	for _, addr := range src.Self {
		self.add(addressRecord(below("ns", zones[0].apex), addr))
	}
	peers := newTable(zones, domains, static, hosts, self)
	local := peers
	if len(src.LocalHosts.addresses) > 0 {
		local = newTable(zones, domains, static, hostsLayer(src.LocalHosts), hosts, self)
	}
	s.serial = serial
	s.forwarders = map[string]*forwarder{}
	for _, z := range zones {
		s.forwarders[z.apex] = z.forwarder
	}
	s.tables.Store(&[2]table{Peers: peers, Local: local})
	return nil
}

// zones returns the main zone, the alias zones and the extra zones, in that order.
func (s *Server) zones(config envelope.DNS, serial uint32) ([]*zone, error) {
	names := append([]string{config.Zone}, config.AliasZones...)
	firstExtra := len(names)
	for _, extra := range config.ExtraZones {
		names = append(names, extra.Zone)
	}
	var zones []*zone
	for i, name := range names {
		apex, err := canonical(name)
		if err != nil {
			return nil, fmt.Errorf("zone: %w", err)
		}
		if slices.Contains(names[:i], apex) {
			return nil, fmt.Errorf("the zone %s is given twice", name)
		}
		names[i] = apex
		z := newZone(apex, below("ns", names[0]), serial)
		if i >= firstExtra {
			z.forwarder, err = s.forwarder(apex, config.ExtraZones[i-firstExtra].Upstreams)
			if err != nil {
				return nil, fmt.Errorf("the zone %s: %w", name, err)
			}
		}
		zones = append(zones, z)
	}
	if main := zones[0]; config.WildcardAddress.IsValid() {
		main.wildcard = &node{zone: main, records: []dns.RR{addressRecord("*."+main.apex, config.WildcardAddress)}}
	}
	return zones, nil
}

// forwarder keeps the zone's present forwarder if it can, and with it the
// count of queries in flight and what is known of the upstreams.
func (s *Server) forwarder(apex string, upstreams []string) (*forwarder, error) {
	if old := s.forwarders[apex]; old != nil && slices.Equal(old.configured, upstreams) {
		return old, nil
	}
	return newForwarder(upstreams, s.opts.Dial, s.opts.Logger.With("zone", apex))
}
