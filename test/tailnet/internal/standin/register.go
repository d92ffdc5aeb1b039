package standin

import (
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"tailscale.com/tailcfg"
	"tailscale.com/types/key"
)

func (s *Server) register(req *tailcfg.RegisterRequest, machine key.MachinePublic) tailcfg.RegisterResponse {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := s.clientLocked(req.NodeKey, machine)
	switch {
	case n != nil && !req.Expiry.IsZero() && req.Expiry.Before(time.Now()):
		s.logOutLocked(n, req.Expiry)
	case req.Auth != nil && req.Auth.AuthKey != "":
		var err error
		n, err = s.admitLocked(req, machine)
		if err != nil {
			return tailcfg.RegisterResponse{Error: err.Error()}
		}
	case n == nil:
		return tailcfg.RegisterResponse{AuthURL: s.config.URL + "/register/" + rand.Text()}
	}
	s.publishLocked()
	profile := n.user.profile()
	return tailcfg.RegisterResponse{
		MachineAuthorized: true,
		NodeKeyExpired:    n.expired(),
		User:              tailcfg.User{ID: profile.ID, DisplayName: profile.DisplayName},
		Login: tailcfg.Login{
			ID:          tailcfg.LoginID(profile.ID),
			LoginName:   profile.LoginName,
			DisplayName: profile.DisplayName,
		},
	}
}

func (s *Server) clientLocked(nodeKey key.NodePublic, machine key.MachinePublic) *node {
	return find(s.nodes, func(n *node) bool { return n.nodeKey == nodeKey && n.machineKey == machine })
}

func (s *Server) logOutLocked(n *node, claimed time.Time) {
	if n.expired() {
		return
	}
	n.expiry = time.Now().UTC()
	if s.legacy() {
		n.expiry = claimed.UTC()
	}
	if n.ephemeral() {
		s.removeLocked(n)
	}
}

// admitLocked spends a pre-auth key on a new node, or on one that comes back.
func (s *Server) admitLocked(req *tailcfg.RegisterRequest, machine key.MachinePublic) (*node, error) {
	authKey := find(s.preAuthKeys, func(k *preAuthKey) bool { return k.secret == req.Auth.AuthKey })
	switch {
	case authKey == nil && s.legacy():
		return nil, errors.New("auth-key not found")
	case authKey == nil:
		return nil, errors.New("invalid pre auth key")
	case req.Hostinfo == nil:
		req.Hostinfo = new(tailcfg.Hostinfo)
	}
	n := s.returningLocked(machine, authKey)
	// From 0.29 a node that merely restarts may show a key that is no longer good.
	restart := n != nil && n.nodeKey == req.NodeKey && !n.expired() && !s.legacy() &&
		(n.tags != nil || authKey.tags == nil)
	if err := authKey.usable(); err != nil && !restart {
		return nil, err
	}
	if n == nil {
		if tags := req.Hostinfo.RequestTags; len(tags) > 0 {
			return nil, fmt.Errorf("requested tags %v are invalid or not permitted", tags)
		}
		s.lastID.node++
		n = &node{
			id:         s.lastID.node,
			machineKey: machine,
			user:       authKey.user,
			created:    time.Now().UTC(),
			hostinfo:   req.Hostinfo,
		}
		s.nodes = append(s.nodes, n)
		s.nameLocked(n)
	}
	// A tagged node keeps its tags, and its expiry too, whatever the new key says.
	if n.tags == nil {
		n.expiry = req.Expiry
		if authKey.tags != nil {
			n.tags = authKey.tags
			n.user = taggedDevices
			n.expiry = time.Time{}
		}
	}
	authKey.used = authKey.used || !authKey.reusable
	n.nodeKey = req.NodeKey
	n.authKey = authKey
	n.lastSeen = time.Now().UTC()
	s.setHostinfoLocked(n, req.Hostinfo)
	s.autoApproveLocked(n)
	return n, nil
}

// returningLocked finds the record that a machine gets back. 0.28 finds no tagged one.
func (s *Server) returningLocked(machine key.MachinePublic, authKey *preAuthKey) *node {
	return find(s.nodes, func(n *node) bool {
		sameOwner := n.user == authKey.user || !s.legacy() && (n.tags != nil || authKey.tags != nil)
		return n.machineKey == machine && sameOwner
	})
}
