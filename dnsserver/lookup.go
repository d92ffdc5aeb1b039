package dnsserver

import (
	"strings"

	"github.com/miekg/dns"
)

// maxChain bounds the CNAMEs in one answer, and so ends a loop of them.
const maxChain = 16

// referral is the part of an answer that is left to an extra zone's upstreams.
type referral struct {
	zone *zone
	name string
	// exists is true if the hosts have names below name.
	exists bool
}

// lookup answers q into reply, as far as the table can. It returns the zone of
// the name asked for, and a referral whose zone is nil if the answer is whole.
func (t table) lookup(q dns.Question, reply *dns.Msg) (first *zone, rest referral) {
	name := q.Name
	for range maxChain + 1 {
		lower := strings.ToLower(name)
		n, found := t.closest(lower)
		if found != lower || n.records == nil {
			if held := t.heldNode(lower); held != nil {
				n = held
				found = lower
			}
		}
		if n == nil {
			// The client follows a CNAME that leaves our zones by itself.
			if first == nil {
				reply.Rcode = dns.RcodeRefused
			}
			return first, referral{}
		}
		z := n.zone
		exact := found == lower
		if first == nil {
			first = z
		}
		aboutZone := lower == z.apex && (q.Qtype == dns.TypeSOA || q.Qtype == dns.TypeNS)
		if z.forwarder != nil && (!exact || n.records == nil || aboutZone) {
			return first, referral{zone: z, name: name, exists: exact && lower != z.apex}
		}
		reply.Authoritative = true
		if !exact {
			n = z.wildcard
			if n == nil || found != z.apex {
				reply.Rcode = dns.RcodeNameError
				reply.Ns = append(reply.Ns, z.soa)
				return first, referral{}
			}
		}
		name = n.answer(name, q.Qtype, reply)
		if name == "" {
			return first, referral{}
		}
	}
	fail(reply)
	return first, referral{}
}

// answer adds the node's records of a type, under name as it was spelled. It
// returns the name to go on with, if the node is a CNAME that must be followed.
func (n *node) answer(name string, qtype uint16, reply *dns.Msg) (next string) {
	before := len(reply.Answer)
	for _, record := range n.records {
		if rrtype := record.Header().Rrtype; rrtype != qtype && qtype != dns.TypeANY {
			alias, ok := record.(*dns.CNAME)
			if !ok {
				continue
			}
			next = alias.Target
		}
		if record.Header().Name != name {
			record = dns.Copy(record)
			record.Header().Name = name
		}
		reply.Answer = append(reply.Answer, record)
	}
	if len(reply.Answer) == before {
		reply.Ns = append(reply.Ns, n.zone.soa)
	}
	return next
}

// complete adds what an upstream said of the referred name to reply. The
// upstream's message may be shared with other queries, and is only read.
func (r referral) complete(reply, upstream *dns.Msg) {
	reply.Rcode = upstream.Rcode
	reply.RecursionAvailable = upstream.RecursionAvailable
	if len(reply.Answer) == 0 {
		reply.Authoritative = upstream.Authoritative
	}
	if r.exists && upstream.Rcode == dns.RcodeNameError && len(upstream.Answer) == 0 {
		// A resolver would take NXDOMAIN to deny the hosts below this name too.
		reply.Rcode = dns.RcodeSuccess
	}
	for _, record := range upstream.Answer {
		if owner := record.Header().Name; owner != r.name && strings.EqualFold(owner, r.name) {
			record = dns.Copy(record)
			record.Header().Name = r.name
		}
		reply.Answer = append(reply.Answer, record)
	}
	reply.Ns = append(reply.Ns, upstream.Ns...)
	for _, record := range upstream.Extra {
		if rrtype := record.Header().Rrtype; rrtype != dns.TypeOPT && rrtype != dns.TypeTSIG {
			reply.Extra = append(reply.Extra, record)
		}
	}
}

func fail(reply *dns.Msg) {
	reply.Rcode = dns.RcodeServerFailure
	reply.Authoritative = false
	reply.Answer = nil
	reply.Ns = nil
	reply.Extra = nil
}
