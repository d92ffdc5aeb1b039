package egress

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/miekg/dns"
)

const (
	queryTimeout = 2 * time.Second
	// rounds is how often each resolver is asked, since a datagram may be lost.
	rounds = 2
	// An answer is kept for its TTL within these bounds, and a failure for the first.
	minTTL = 2 * time.Second
	maxTTL = 5 * time.Minute
	// udpSize fits the tunnel.
	udpSize = 1232
)

// record is what resolvers said of a name: addresses, an alias or an error.
type record struct {
	addresses []netip.Addr
	alias     string
	err       error
	silent    silence

	resolvers []netip.AddrPort
	expires   time.Time
}

// silence says which address families no resolver gave an answer for.
type silence struct{ four, six bool }

// splitDNS asks the tailnet's resolvers, through the tailnet, for one target.
type splitDNS struct {
	tailnet tailnet
	// turn is held for a whole lookup, so that a burst of connections asks once.
	turn  chan struct{}
	cache map[string]record
}

func newSplitDNS(t tailnet) *splitDNS {
	return &splitDNS{tailnet: t, turn: make(chan struct{}, 1), cache: map[string]record{}}
}

func (s *splitDNS) lookup(ctx context.Context, name string, resolvers []netip.AddrPort) record {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return record{err: fmt.Errorf("looking up %s: %w", name, ctx.Err())}
	}
	now := time.Now()
	maps.DeleteFunc(s.cache, func(_ string, r record) bool { return now.After(r.expires) })
	if r, ok := s.cache[name]; ok && slices.Equal(r.resolvers, resolvers) {
		return r
	}
	r, ttl := s.ask(ctx, name, resolvers)
	if ctx.Err() == nil {
		r.resolvers = resolvers
		r.expires = time.Now().Add(min(max(ttl, minTTL), maxTTL))
		s.cache[name] = r
	}
	return r
}

// ask returns the first answer that a resolver gives, and how long it holds.
func (s *splitDNS) ask(ctx context.Context, name string, resolvers []netip.AddrPort) (record, time.Duration) {
	var failure error
	for _, resolver := range slices.Repeat(resolvers, rounds) {
		if ctx.Err() != nil && failure != nil {
			break
		}
		s.tailnet.Greet(ctx, resolver.Addr())
		var four, six []dns.RR
		var err4, err6 error
		var both sync.WaitGroup
		both.Go(func() { six, err6 = s.query(ctx, resolver, name, dns.TypeAAAA) })
		four, err4 = s.query(ctx, resolver, name, dns.TypeA)
		both.Wait()
		r, ttl := read(name, append(four, six...))
		switch {
		case len(r.addresses) > 0 || r.alias != "":
			if err4 != nil {
				ttl = 0
			}
			r.silent = silence{four: err4 != nil, six: err6 != nil}
			return r, ttl
		case err4 == nil && err6 == nil:
			return record{err: fmt.Errorf("the resolver %s has no address for %s", resolver.Addr(), name)}, 0
		case err4 == nil:
			err4 = err6
		}
		failure = fmt.Errorf("asking the resolver %s for %s: %w", resolver.Addr(), name, err4)
	}
	return record{err: failure, silent: silence{four: true, six: true}}, 0
}

func (s *splitDNS) query(ctx context.Context, resolver netip.AddrPort, name string, qtype uint16) ([]dns.RR, error) {
	request := new(dns.Msg).SetQuestion(name+".", qtype).SetEdns0(udpSize, false)
	reply, err := s.exchange(ctx, "udp", resolver, request)
	if reply != nil && reply.Truncated {
		reply, err = s.exchange(ctx, "tcp", resolver, request)
	}
	if err != nil {
		return nil, err
	}
	if reply.Rcode != dns.RcodeSuccess && reply.Rcode != dns.RcodeNameError {
		return nil, fmt.Errorf("it answers %s", dns.RcodeToString[reply.Rcode])
	}
	return reply.Answer, nil
}

func (s *splitDNS) exchange(
	ctx context.Context,
	network string,
	resolver netip.AddrPort,
	request *dns.Msg,
) (*dns.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	conn, err := s.tailnet.Dial(ctx, network, resolver)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	reply, _, err := (&dns.Client{Timeout: 2 * queryTimeout}).ExchangeWithConn(request, &dns.Conn{Conn: conn})
	if err != nil && ctx.Err() != nil {
		// The socket's own error has a port in it, which would keep the status changing.
		return nil, fmt.Errorf("no answer; does the policy grant %s port %d?", network, resolver.Port())
	}
	return reply, err
}

// read follows the CNAMEs in an answer from name, and takes the addresses at
// their end. If there are none, the end is an alias to look up in its turn.
func read(name string, answer []dns.RR) (r record, ttl time.Duration) {
	ttl = maxTTL
	end := name + "."
	for range maxAliases {
		for _, rr := range answer {
			if alias, ok := rr.(*dns.CNAME); ok && strings.EqualFold(alias.Hdr.Name, end) {
				end = alias.Target
				break
			}
		}
	}
	for _, rr := range answer {
		ttl = min(ttl, time.Duration(rr.Header().Ttl)*time.Second)
		var ip []byte
		switch rr := rr.(type) {
		case *dns.A:
			ip = rr.A
		case *dns.AAAA:
			ip = rr.AAAA
		}
		if addr, ok := netip.AddrFromSlice(ip); ok && strings.EqualFold(rr.Header().Name, end) {
			r.addresses = append(r.addresses, addr)
		}
	}
	if len(r.addresses) == 0 && end != name+"." {
		r.alias = strings.ToLower(strings.TrimSuffix(end, "."))
	}
	return r, ttl
}
