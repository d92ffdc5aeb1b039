package standin

import (
	"net/http"
	"net/netip"
	"slices"
	"time"

	"tailscale.com/net/tsaddr"
)

func (n *node) render(primaryRoutes []netip.Prefix) object {
	addresses := n.addresses()
	return object{
		"id":              decimal(n.id),
		"machineKey":      n.machineKey,
		"nodeKey":         n.nodeKey,
		"discoKey":        n.discoKey,
		"name":            n.hostinfo.Hostname,
		"givenName":       n.givenName,
		"user":            n.user,
		"tags":            list(n.tags),
		"ipAddresses":     []netip.Addr{addresses[0].Addr(), addresses[1].Addr()},
		"online":          n.online,
		"lastSeen":        timeOrNull(n.lastSeen),
		"expiry":          timeOrNull(n.expiry),
		"createdAt":       n.created,
		"preAuthKey":      n.authKey.render(),
		"registerMethod":  "REGISTER_METHOD_AUTH_KEY",
		"availableRoutes": list(n.hostinfo.RoutableIPs),
		"approvedRoutes":  list(n.approved),
		"subnetRoutes":    list(primaryRoutes),
	}
}

func (s *Server) listNodes(c call) (object, *failure) {
	name := c.FormValue("user")
	if name != "" && s.userLocked(name) == nil {
		return nil, unknownUser()
	}
	nodes := []object{}
	for _, n := range s.nodes {
		if name == "" || n.user.Name == name {
			nodes = append(nodes, n.render(s.primaryRoutesLocked(n)))
		}
	}
	return object{"nodes": nodes}, nil
}

func (s *Server) addressedLocked(c call) *node {
	return find(s.nodes, func(n *node) bool { return decimal(n.id) == c.PathValue("id") })
}

func (s *Server) onNode(handle func(call, *node) (object, *failure)) endpoint {
	return func(c call) (object, *failure) {
		if n := s.addressedLocked(c); n != nil {
			return handle(c, n)
		}
		return nil, fail(http.StatusNotFound, http.StatusNotFound, "node not found")
	}
}

// getNode leaves out the primary routes, as Headscale does.
func (s *Server) getNode(_ call, n *node) (object, *failure) {
	return object{"node": n.render(nil)}, nil
}

func (s *Server) deleteNode(_ call, n *node) (object, *failure) {
	s.removeLocked(n)
	s.publishLocked()
	return object{}, nil
}

func (s *Server) expireNode(c call, n *node) (object, *failure) {
	n.expiry = time.Now().UTC()
	s.publishLocked()
	return s.getNode(c, n)
}

func (s *Server) renameNode(c call, n *node) (object, *failure) {
	n.givenName = c.PathValue("name")
	s.publishLocked()
	return s.getNode(c, n)
}

func (s *Server) setTags(c call, n *node) (object, *failure) {
	var req struct {
		Tags []string `json:"tags"`
	}
	if refusal := c.decode(&req); refusal != nil {
		return nil, refusal
	}
	tags, refusal := cleanTags(req.Tags)
	if refusal != nil {
		return nil, refusal
	}
	if tags == nil || slices.ContainsFunc(tags, func(tag string) bool { return !s.policy.Declares(tag) }) {
		return nil, invalid("requested tags %v are invalid or not permitted", tags)
	}
	n.tags = tags
	n.user = taggedDevices
	s.publishLocked()
	return s.getNode(c, n)
}

func (s *Server) approveRoutes(c call) (object, *failure) {
	var req struct {
		Routes []string `json:"routes"`
	}
	if refusal := c.decode(&req); refusal != nil {
		return nil, refusal
	}
	var routes []netip.Prefix
	for _, text := range req.Routes {
		route, err := netip.ParsePrefix(text)
		if err != nil {
			return nil, fail(http.StatusInternalServerError, http.StatusBadRequest, "parsing route: %v", err)
		}
		routes = append(routes, route)
		if tsaddr.IsExitRoute(route) {
			routes = append(routes, tsaddr.ExitRoutes()...)
		}
	}
	n := s.addressedLocked(c)
	if n == nil {
		return nil, fail(http.StatusBadRequest, http.StatusNotFound, "node no longer exists in NodeStore: %s",
			c.PathValue("id"))
	}
	slices.SortFunc(routes, netip.Prefix.Compare)
	n.approved = slices.Compact(routes)
	s.publishLocked()
	return object{"node": n.render(s.primaryRoutesLocked(n))}, nil
}
