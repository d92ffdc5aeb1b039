package httpproxy

import (
	"crypto/tls"
	"iter"
	"strings"

	"github.com/tailmoor/tailmoor/envelope"
)

// port has the listeners that share a port.
type port struct {
	// byHostname goes by [hostKey]. fallback is the one without a hostname, or nil.
	byHostname map[string]*listener
	fallback   *listener
	// gatewayRules is that of all its listeners, and hasStreams is set if one has the protocol tls.
	gatewayRules, hasStreams bool
}

// listener returns the one whose hostname fits name best, or nil. p may be nil.
func (p *port) listener(name string) *listener {
	if p == nil {
		return nil
	}
	if len(p.byHostname) > 0 {
		for key := range keysOf(name) {
			if l := p.byHostname[key]; l != nil {
				return l
			}
		}
	}
	return p.fallback
}

// keysOf yields the keys that cover name under Gateway rules, from name itself to [anyHost].
// Of two such keys the longer is the more specific.
func keysOf(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for key := name; yield(key) && key != anyHost; {
			if dot := strings.IndexByte(key[1:], '.'); dot >= 0 {
				key = key[dot+1:]
			} else {
				key = anyHost
			}
		}
	}
}

// nameRules say which routes may serve a name, on all listeners with Gateway rules.
type nameRules struct {
	// holders has namespaces by [hostKey].
	holders  map[string]string
	trusted  string
	excluded map[string]bool
}

func newNameRules(e *envelope.Envelope) *nameRules {
	n := &nameRules{holders: map[string]string{}, trusted: e.TrustedNamespace, excluded: map[string]bool{}}
	for _, holder := range e.Holders {
		for _, host := range holder.Hosts {
			if key := hostKey(host); n.holders[key] == "" {
				n.holders[key] = holder.Namespace
			}
		}
	}
	for _, host := range e.ExcludedHosts {
		n.excluded[host] = true
	}
	return n
}

// holder returns the namespace that holds name, and the key by which it does, or nothing.
func (n *nameRules) holder(name string) (namespace, heldKey string) {
	for key := range keysOf(name) {
		if namespace := n.holders[key]; namespace != "" {
			return namespace, key
		}
	}
	return "", ""
}

// gatewaySite returns the routes of the most specific host that has any which may serve
// name. Routes that a holder keeps out do not even hide the less specific ones.
func (l *listener) gatewaySite(name string) *site {
	if s := l.sites[name]; s != nil && !s.hasHostless || l.names.excluded[name] {
		return s
	}
	namespace, heldKey := l.names.holder(name)
	for key := range keysOf(name) {
		s := l.sites[key]
		if s != nil && namespace != "" {
			s = s.view(viewKey{holder: namespace, specific: len(key) >= len(heldKey)}, l.names.trusted)
		}
		if s != nil {
			return s
		}
	}
	return nil
}

type viewKey struct {
	holder string
	// specific is set if the site's host is the one that is held, or lies within it.
	specific bool
}

// view returns the routes that may serve a held name, or nil if there are none.
func (s *site) view(key viewKey, trusted string) *site {
	if key.specific && !s.hasHostless {
		return s
	}
	if known, ok := s.views.Load(key); ok {
		return known.(*site)
	}
	var left *site
	for _, r := range s.routes {
		namespace := r.source.Namespace
		if namespace == key.holder || trusted != "" && namespace == trusted || key.specific && !r.hostless {
			if left == nil {
				left = new(site)
			}
			left.add(r)
		}
	}
	s.views.Store(key, left)
	return left
}

// gatewayKeyPair passes over the certificates that are unusable.
func (l *listener) gatewayKeyPair(name string) (*tls.Certificate, error) {
	if c := l.certificate(name); c != nil {
		if pair, err := c.current(); err == nil {
			return pair, nil
		}
	}
	var first *tls.Certificate
	for _, c := range l.certificates {
		pair, err := c.current()
		if err == nil && c.Covers(name) {
			return pair, nil
		}
		if first == nil {
			first = pair
		}
	}
	if first == nil {
		return nil, errNoCertificate
	}
	return first, nil
}
