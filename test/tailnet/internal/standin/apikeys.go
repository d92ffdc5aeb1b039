package standin

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"slices"
	"time"
)

// credential is what API keys and pre-auth keys share.
type credential struct {
	id                     uint64
	prefix, masked, secret string
	created, expiration    time.Time
}

func (s *Server) mint(id uint64, kind string, expiration time.Time) credential {
	random := make([]byte, 57)
	_, _ = rand.Read(random) // never fails
	// Real keys before 0.30 hold separators now and then. These always do.
	text := "-_" + base64.RawURLEncoding.EncodeToString(random)
	if s.config.Version >= V030 {
		text = hex.EncodeToString(random)
	}
	head := kind + text[:12] + "-"
	return credential{
		id: id, prefix: text[:12], masked: head + "***", secret: head + text[12:76],
		created: time.Now().UTC(), expiration: expiration.UTC(),
	}
}

type apiKey struct{ credential }

// NewAPIKey does what `headscale apikeys create` does.
func (s *Server) NewAPIKey(expiration time.Time) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.newAPIKeyLocked(expiration)
}

func (s *Server) newAPIKeyLocked(expiration time.Time) string {
	s.lastID.apiKey++
	k := &apiKey{s.mint(s.lastID.apiKey, "hskey-api-", expiration)}
	s.apiKeys = append(s.apiKeys, k)
	return k.secret
}

func (s *Server) createAPIKey(c call) (object, *failure) {
	var req struct {
		Expiration time.Time `json:"expiration"`
	}
	if refusal := c.decode(&req); refusal != nil {
		return nil, refusal
	}
	return object{"apiKey": s.newAPIKeyLocked(req.Expiration)}, nil
}

func (s *Server) listAPIKeys(call) (object, *failure) {
	keys := []object{}
	for _, k := range s.apiKeys {
		keys = append(keys, object{
			"id":         decimal(k.id),
			"prefix":     k.masked,
			"expiration": k.expiration,
			"createdAt":  k.created,
			"lastSeen":   nil,
		})
	}
	return object{"apiKeys": keys}, nil
}

func (s *Server) apiKeyLocked(id uint64, prefix string) (*apiKey, *failure) {
	if (id == 0) == (prefix == "") {
		return nil, invalid("name the key by id or by prefix")
	}
	k := find(s.apiKeys, func(k *apiKey) bool { return k.id == id || k.prefix == prefix || k.masked == prefix })
	if k == nil {
		return nil, fail(http.StatusInternalServerError, http.StatusNotFound, "record not found")
	}
	return k, nil
}

func (s *Server) expireAPIKey(c call) (object, *failure) {
	var req struct {
		ID     uint64 `json:"id,string"`
		Prefix string `json:"prefix"`
	}
	if refusal := c.decode(&req); refusal != nil {
		return nil, refusal
	}
	k, refusal := s.apiKeyLocked(req.ID, req.Prefix)
	if refusal == nil {
		k.expiration = time.Now().UTC()
	}
	return object{}, refusal
}

func (s *Server) deleteAPIKey(c call) (object, *failure) {
	k, refusal := s.apiKeyLocked(0, c.PathValue("prefix"))
	s.apiKeys = slices.DeleteFunc(s.apiKeys, func(other *apiKey) bool { return other == k })
	return object{}, refusal
}
