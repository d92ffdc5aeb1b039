package standin

import (
	"crypto/rand"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"tailscale.com/net/tsaddr"
	"tailscale.com/tailcfg"
	"tailscale.com/types/key"
	"tailscale.com/util/dnsname"

	"github.com/tailmoor/tailmoor/test/tailnet/internal/acl"
)

type node struct {
	id         uint64
	machineKey key.MachinePublic
	nodeKey    key.NodePublic
	discoKey   key.DiscoPublic
	user       *user // taggedDevices if it has tags
	tags       []string
	authKey    *preAuthKey // the one presented last
	givenName  string
	approved   []netip.Prefix
	created    time.Time
	expiry     time.Time
	lastSeen   time.Time

	hostinfo  *tailcfg.Hostinfo // replaced, never changed: map responses share it
	endpoints []netip.AddrPort
	version   tailcfg.CapabilityVersion

	streams int
	online  bool
	timer   *time.Timer // until it goes offline, or is collected
}

func (n *node) addresses() []netip.Prefix {
	hi := byte(n.id >> 8)
	lo := byte(n.id)
	v6 := tsaddr.TailscaleULARange().Addr().As16()
	v6[14] = hi
	v6[15] = lo
	return []netip.Prefix{
		netip.PrefixFrom(netip.AddrFrom4([4]byte{100, 64, hi, lo}), 32),
		netip.PrefixFrom(netip.AddrFrom16(v6), 128),
	}
}

// subnets returns the routes that the node could serve, exit routes apart.
func (n *node) subnets() []netip.Prefix {
	return slices.DeleteFunc(slices.Clone(n.hostinfo.RoutableIPs), func(route netip.Prefix) bool {
		return tsaddr.IsExitRoute(route) || !slices.Contains(n.approved, route)
	})
}

func (n *node) subject() acl.Node {
	subject := acl.Node{Tags: n.tags, Addresses: n.addresses(), Subnets: n.subnets()}
	if n.user != taggedDevices {
		subject.User = n.user.Name
	}
	return subject
}

func (n *node) expired() bool { return !n.expiry.IsZero() && !n.expiry.After(time.Now()) }

func (n *node) ephemeral() bool { return n.authKey != nil && n.authKey.ephemeral }

func (n *node) cancelTimer() {
	if n.timer != nil {
		n.timer.Stop()
		n.timer = nil
	}
}

// after replaces the node's timer with one that makes a change under the lock.
func (s *Server) after(n *node, wait time.Duration, change func()) {
	n.cancelTimer()
	var timer *time.Timer
	timer = time.AfterFunc(wait, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if n.timer == timer {
			change()
			s.publishLocked()
		}
	})
	n.timer = timer
}

func (s *Server) connectLocked(n *node) {
	n.streams++
	n.online = true
	n.cancelTimer()
	s.publishLocked()
}

func (s *Server) disconnect(n *node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n.streams--
	if n.streams > 0 || !slices.Contains(s.nodes, n) {
		return
	}
	s.after(n, s.config.OfflineAfter, func() {
		n.online = false
		n.lastSeen = time.Now().UTC()
		if n.ephemeral() {
			s.after(n, s.config.EphemeralAfter, func() { s.removeLocked(n) })
		}
	})
}

func (s *Server) removeLocked(n *node) {
	n.cancelTimer()
	s.nodes = slices.DeleteFunc(s.nodes, func(other *node) bool { return other == n })
}

// autoApproveLocked only adds: an approval is never taken back by the policy.
func (s *Server) autoApproveLocked(n *node) {
	for _, route := range n.hostinfo.RoutableIPs {
		if !slices.Contains(n.approved, route) && s.policy.Approves(n.subject(), route) {
			n.approved = append(n.approved, route)
		}
	}
}

// electLocked keeps each primary for as long as it can serve, and else picks the oldest router that can.
func (s *Server) electLocked() {
	elected := map[netip.Prefix]*node{}
	for _, n := range s.nodes {
		for _, route := range n.subnets() {
			if n.online && (elected[route] == nil || s.primaries[route] == n) {
				elected[route] = n
			}
		}
	}
	s.primaries = elected
}

func (s *Server) primaryRoutesLocked(n *node) []netip.Prefix {
	return slices.DeleteFunc(n.subnets(), func(route netip.Prefix) bool { return s.primaries[route] != n })
}

var legacyLabel = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,61}[a-z0-9]$`)

// nameLocked gives the node a free DNS label for its hostname.
func (s *Server) nameLocked(n *node) {
	taken := func(name string) bool {
		return slices.ContainsFunc(s.nodes, func(other *node) bool { return other != n && other.givenName == name })
	}
	if s.legacy() {
		suffix := "-" + strings.ToLower(rand.Text()[:8])
		n.givenName = strings.ToLower(n.hostinfo.Hostname)
		if !legacyLabel.MatchString(n.givenName) {
			n.givenName = "invalid" + suffix
		} else if taken(n.givenName) {
			n.givenName += suffix
		}
		return
	}
	base := dnsname.SanitizeHostname(n.hostinfo.Hostname)
	if base == "" {
		base = "node"
	}
	n.givenName = base
	for i := 1; taken(n.givenName); i++ {
		n.givenName = fmt.Sprintf("%s-%d", base, i)
	}
}

// setHostinfoLocked takes in what a client says of itself.
func (s *Server) setHostinfoLocked(n *node, hostinfo *tailcfg.Hostinfo) {
	old := n.hostinfo
	if hostinfo.NetInfo == nil {
		hostinfo.NetInfo = old.NetInfo
	}
	n.hostinfo = hostinfo
	// From 0.29 any news moves a node to the lowest name that is free.
	if hostinfo.Hostname != old.Hostname || !s.legacy() && !hostinfo.Equal(old) {
		s.nameLocked(n)
	}
	if !slices.Equal(hostinfo.RoutableIPs, old.RoutableIPs) || len(n.approved) == 0 && !hostinfo.Equal(old) {
		s.autoApproveLocked(n)
	}
}
