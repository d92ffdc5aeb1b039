package access

import (
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"unique"

	"github.com/tailmoor/tailmoor/envelope"
)

// maxHostLength is that of a DNS name.
const maxHostLength = 253

// otherHosts stands for the hosts that get no entry of their own. Under a wildcard, a caller can make up any number.
const otherHosts = "*"

// origin is where a route comes from. The routes for the paths of one host usually share it.
type origin struct {
	target string
	source envelope.Source
}

type visitKey struct {
	address  netip.Addr
	origin   unique.Handle[origin]
	protocol envelope.Protocol
	host     string
	port     uint16
}

func keyOf(a Attempt) visitKey {
	rule := a.Rule
	key := visitKey{address: a.Address, origin: rule.origin, protocol: a.Protocol, host: rule.host, port: rule.port}
	if len(key.host) > maxHostLength {
		key.host = otherHosts
	}
	return key
}

func (k visitKey) forOtherHosts() visitKey {
	if k.host != "" {
		k.host = otherHosts
	}
	return k
}

type ledgerLimits struct {
	// hostsPerCaller is the number of a caller's entries from which further hosts become otherHosts.
	hostsPerCaller, perCaller, total int
}

// ledger is a bounded set of visits, which is read without a lock.
type ledger struct {
	limits ledgerLimits
	// entries has a *Visit for each visitKey.
	entries sync.Map
	// overflow counts the attempts for which there was no room.
	overflow atomic.Int64

	// mu orders the writers of entries, and guards their counts.
	mu       sync.Mutex
	total    int
	byCaller map[netip.Addr]int
}

func (l *ledger) find(key visitKey) *Visit {
	entry, _ := l.entries.Load(key)
	v, _ := entry.(*Visit)
	return v
}

// add returns v if it has become an entry, else the entry that stands for it, and nil if there is no room.
func (l *ledger) add(v *Visit) (entry *Visit, isNew bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	held := l.byCaller[v.account()]
	if held >= l.limits.hostsPerCaller && l.find(v.key) == nil {
		v.key = v.key.forOtherHosts()
	}
	if entry := l.find(v.key); entry != nil {
		return entry, false
	}
	if held >= l.limits.perCaller || l.total >= l.limits.total {
		l.overflow.Add(1)
		return nil, false
	}
	if l.byCaller == nil {
		l.byCaller = map[netip.Addr]int{}
	}
	// They may be parts of a large header.
	v.key.host = strings.Clone(v.key.host)
	v.first.Rule.host = strings.Clone(v.first.Rule.host)
	l.entries.Store(v.key, v)
	l.byCaller[v.account()]++
	l.total++
	return v, true
}

// remove reports whether v was an entry.
func (l *ledger) remove(v *Visit) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.entries.CompareAndDelete(v.key, v) {
		return false
	}
	l.total--
	l.byCaller[v.account()]--
	if l.byCaller[v.account()] == 0 {
		delete(l.byCaller, v.account())
	}
	return true
}

func (l *ledger) all(yield func(*Visit) bool) {
	for _, entry := range l.entries.Range {
		if !yield(entry.(*Visit)) {
			return
		}
	}
}

// account is what an entry counts against. All addresses behind routers share one, since a router can make them up.
func (v *Visit) account() netip.Addr {
	if v.caller == nil {
		return netip.Addr{}
	}
	return v.key.address
}
