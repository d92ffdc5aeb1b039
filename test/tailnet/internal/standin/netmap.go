package standin

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"net/http"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"time"

	"tailscale.com/tailcfg"
	"tailscale.com/types/dnstype"
	"tailscale.com/types/key"
	"tailscale.com/util/zstdframe"
)

// keepAliveEvery is well inside the two minutes after which a client gives up on a silent stream.
const keepAliveEvery = 50 * time.Second

// view is the tailnet as one node may see it.
type view struct {
	self     *tailcfg.Node
	peers    []*tailcfg.Node
	profiles []tailcfg.UserProfile
	filter   []tailcfg.FilterRule
}

func (s *Server) serveMap(
	ctx context.Context, w http.ResponseWriter, req *tailcfg.MapRequest, machine key.MachinePublic,
) {
	n := s.takeMapRequest(req, machine)
	if n == nil {
		http.Error(w, "node not found", http.StatusNotFound)
		return
	}
	if !req.Stream {
		return
	}
	defer s.disconnect(n)

	keepAlive := time.NewTicker(keepAliveEvery)
	defer keepAlive.Stop()
	var sent *view
	for {
		current, changed := s.look(n, req.OmitPeers)
		// A node that has been deleted is told nothing, not even that.
		if current != nil {
			if update := s.difference(sent, current); update != nil && send(w, req, update) != nil {
				return
			}
			sent = current
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-keepAlive.C:
			if send(w, req, &tailcfg.MapResponse{KeepAlive: true}) != nil {
				return
			}
		}
	}
}

// takeMapRequest records what the client reports, and that it has opened a stream.
func (s *Server) takeMapRequest(req *tailcfg.MapRequest, machine key.MachinePublic) *node {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := s.clientLocked(req.NodeKey, machine)
	if n == nil {
		return nil
	}
	n.version = req.Version
	n.discoKey = req.DiscoKey
	n.lastSeen = time.Now().UTC()
	// A stream's request can arrive after a newer update, so it reports no more than this.
	if req.Stream {
		s.connectLocked(n)
		return n
	}
	n.endpoints = req.Endpoints
	if req.Hostinfo != nil {
		s.setHostinfoLocked(n, req.Hostinfo)
	}
	s.publishLocked()
	return n
}

// look returns the node's view, or nil if it is gone, and a channel that closes when that may be stale.
func (s *Server) look(n *node, omitPeers bool) (*view, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.nodes, n) {
		return nil, s.changed
	}
	v := &view{self: s.describe(n, s.primaryRoutesLocked(n)), profiles: []tailcfg.UserProfile{n.user.profile()}}
	if omitPeers {
		return v, s.changed
	}
	subject := n.subject()
	v.filter = s.rules().Filter(subject)
	for _, peer := range s.nodes {
		if peer == n || !s.rules().Peers(subject, peer.subject()) {
			continue
		}
		routes := slices.DeleteFunc(s.primaryRoutesLocked(peer), func(route netip.Prefix) bool {
			return !s.rules().ShowsRoute(subject, route)
		})
		v.peers = append(v.peers, s.describe(peer, routes))
		isOfPeer := func(p tailcfg.UserProfile) bool { return p.ID == peer.user.profile().ID }
		if !slices.ContainsFunc(v.profiles, isOfPeer) {
			v.profiles = append(v.profiles, peer.user.profile())
		}
	}
	return v, s.changed
}

func (s *Server) describe(n *node, routes []netip.Prefix) *tailcfg.Node {
	described := &tailcfg.Node{
		ID:                tailcfg.NodeID(n.id),
		StableID:          tailcfg.StableNodeID(strconv.FormatUint(n.id, 10)),
		Name:              n.givenName + "." + s.config.BaseDomain + ".",
		User:              n.user.profile().ID,
		Tags:              n.tags,
		Machine:           n.machineKey,
		Key:               n.nodeKey,
		DiscoKey:          n.discoKey,
		KeyExpiry:         n.expiry,
		Expired:           n.expired(),
		MachineAuthorized: !n.expired(),
		Addresses:         n.addresses(),
		AllowedIPs:        append(n.addresses(), routes...),
		PrimaryRoutes:     routes,
		Endpoints:         n.endpoints,
		Hostinfo:          n.hostinfo.View(),
		Created:           n.created,
		Cap:               n.version,
		Online:            new(n.online),
	}
	if n.hostinfo.NetInfo != nil {
		described.HomeDERP = n.hostinfo.NetInfo.PreferredDERP
	}
	return described
}

// difference returns the message that takes a client from old to current, or nil
// if none is needed. Like Headscale it sends everything once, and then deltas.
func (s *Server) difference(old, current *view) *tailcfg.MapResponse {
	filters := map[string][]tailcfg.FilterRule{"base": current.filter}
	if old == nil {
		return &tailcfg.MapResponse{
			Node: current.self, Peers: current.peers, UserProfiles: current.profiles, PacketFilters: filters,
			DERPMap: s.config.DERPMap, DNSConfig: s.dnsConfig(), Domain: s.config.BaseDomain,
			CollectServices: "false", ControlTime: new(time.Now()),
		}
	}
	update := new(tailcfg.MapResponse)
	if !old.self.Equal(current.self) {
		update.Node = current.self
	}
	if !reflect.DeepEqual(old.filter, current.filter) {
		update.PacketFilters = filters
	}
	for _, peer := range current.peers {
		if !slices.ContainsFunc(old.peers, peer.Equal) {
			update.PeersChanged = append(update.PeersChanged, peer)
		}
	}
	for _, peer := range old.peers {
		if !slices.ContainsFunc(current.peers, func(p *tailcfg.Node) bool { return p.ID == peer.ID }) {
			update.PeersRemoved = append(update.PeersRemoved, peer.ID)
		}
	}
	if reflect.ValueOf(*update).IsZero() {
		return nil
	}
	if update.Node != nil || update.PeersChanged != nil {
		update.UserProfiles = current.profiles
	}
	return update
}

func (s *Server) dnsConfig() *tailcfg.DNSConfig {
	config := &tailcfg.DNSConfig{
		Proxied: true,
		Domains: []string{s.config.BaseDomain},
		Routes:  map[string][]*dnstype.Resolver{},
	}
	config.CertDomains = s.config.CertDomains
	for zone, servers := range s.config.SplitDNS {
		for _, server := range servers {
			config.Routes[zone] = append(config.Routes[zone], &dnstype.Resolver{Addr: server})
		}
	}
	return config
}

// send writes one message of a map stream: its length, then its JSON.
func send(w http.ResponseWriter, req *tailcfg.MapRequest, message *tailcfg.MapResponse) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	if req.Compress == "zstd" {
		data = zstdframe.AppendEncode(nil, data, zstdframe.FastestCompression)
	}
	if _, err := w.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(len(data))), data...)); err != nil {
		return err
	}
	return http.NewResponseController(w).Flush()
}
