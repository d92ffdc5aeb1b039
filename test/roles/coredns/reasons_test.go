//go:build e2e

package coredns

import (
	"slices"
	"strings"

	"github.com/miekg/dns"
)

const same = "the same"

// difference is one query and the two answers to it.
type difference struct {
	zone         *zone
	name         string
	qtype        uint16
	ours, theirs outcome
}

// explain returns why the answers may differ, or "". Each reason holds only for
// the queries that it is about, and only if our answer is the one that it defends.
func (d difference) explain() string {
	if d.ours == d.theirs {
		return same
	}
	z := d.zone
	end := d.name
	if d.qtype != dns.TypeCNAME && d.qtype != dns.TypeANY {
		end = z.follow(d.name)
	}
	inZone := dns.IsSubDomain(z.apex(), end)
	aliased := end != d.name
	wildcard := z.config.WildcardAddress.IsValid()
	wantCode := "NOERROR"
	if inZone && !z.exists(end) && (!wildcard || z.encloser(end) != z.apex()) {
		wantCode = "NXDOMAIN"
	}
	switch {
	case end == "" && d.ours.rcode == "SERVFAIL":
		return "a loop of CNAMEs is an error (RFC 1034, 3.6.2); CoreDNS returns some turns of it"
	case end == "" || d.ours.rcode != wantCode || !d.ours.authoritative:
		return ""
	case len(z.owners) == 0 && d.name == z.apex() && d.theirs.rcode == "NXDOMAIN":
		return "the apex exists, so it is never NXDOMAIN (RFC 8020); " +
			"in CoreDNS it is while the zone has no other record"
	case wildcard && inZone && z.exists(end) && !slices.Contains(z.owners, end) && end != z.apex() && d.ours.soa:
		return "a name with only names below it exists, so no wildcard covers it (RFC 4592, 2.2.2); in CoreDNS one may"
	case wildcard && wantCode == "NXDOMAIN" && d.ours.soa:
		return "a wildcard does not reach below a name that exists (RFC 4592, 3.3.1); in CoreDNS it may"
	case d.qtype == dns.TypeANY && d.ours.answer != "" && d.theirs.answer == "":
		return "ANY gets the name's records (RFC 1034, 3.7.1); CoreDNS says that it has none"
	case d.qtype == dns.TypeANY && z.aliases[d.name] != "" && strings.Count(d.ours.answer, "\tcname\t") == 1:
		return "ANY matches a CNAME, which is then not followed (RFC 1034, 3.6.2); CoreDNS follows it"
	case aliased && d.ours.soa && d.ours.answer == d.theirs.answer:
		return "the last name of a chain decides the code, and a denial has the SOA (RFC 2308, RFC 6604); " +
			"CoreDNS gives neither"
	case aliased && end == z.apex() && (d.qtype == dns.TypeSOA || d.qtype == dns.TypeNS) &&
		containsAll(d.ours.answer, d.theirs.answer):
		return "a CNAME's target is looked up like any name (RFC 1034, 4.3.2); CoreDNS stops at the CNAME"
	}
	return ""
}

func containsAll(answer, other string) bool {
	for record := range strings.SplitSeq(other, "; ") {
		if !strings.Contains(answer, record) {
			return false
		}
	}
	return true
}
