package standin

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"
)

type preAuthKey struct {
	credential
	user                      *user    // nil for a tagged key that names none
	tags                      []string // nil for a user's key
	reusable, ephemeral, used bool
}

func (k *preAuthKey) usable() error {
	switch {
	case !k.expiration.After(time.Now()):
		return errors.New("authkey expired")
	case k.used:
		return errors.New("authkey already used")
	}
	return nil
}

func (k *preAuthKey) render() object {
	if k == nil {
		return nil
	}
	return object{
		"id": decimal(k.id), "key": k.masked, "user": k.user, "aclTags": list(k.tags),
		"reusable": k.reusable, "ephemeral": k.ephemeral, "used": k.used,
		"expiration": k.expiration, "createdAt": k.created,
	}
}

// cleanTags returns the tags sorted and without repeats, or nil if there are none.
func cleanTags(tags []string) ([]string, *failure) {
	for _, tag := range tags {
		if !strings.HasPrefix(tag, "tag:") || tag != strings.ToLower(tag) || strings.Contains(tag, " ") {
			return nil, invalid("a tag starts with 'tag:', and has no capitals or spaces")
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(tags))), nil
}

func (s *Server) createPreAuthKey(c call) (object, *failure) {
	var req struct {
		User       uint64    `json:"user,string"`
		Tags       []string  `json:"aclTags"`
		Expiration time.Time `json:"expiration"`
		Reusable   bool      `json:"reusable"`
		Ephemeral  bool      `json:"ephemeral"`
	}
	if refusal := c.decode(&req); refusal != nil {
		return nil, refusal
	}
	tags, refusal := cleanTags(req.Tags)
	owner := find(s.users, func(u *user) bool { return u.ID == req.User })
	switch {
	case refusal != nil:
		return nil, refusal
	case req.User != 0 && owner == nil:
		return nil, unknownUser()
	case owner == nil && tags == nil:
		return nil, fail(http.StatusInternalServerError, http.StatusBadRequest,
			"auth-key must be either tagged or owned by user")
	}
	s.lastID.preAuthKey++
	k := &preAuthKey{
		credential: s.mint(s.lastID.preAuthKey, "hskey-auth-", req.Expiration),
		user:       owner, tags: tags, reusable: req.Reusable, ephemeral: req.Ephemeral,
	}
	s.preAuthKeys = append(s.preAuthKeys, k)
	answer := k.render()
	answer["key"] = k.secret
	return object{"preAuthKey": answer}, nil
}

func (s *Server) listPreAuthKeys(call) (object, *failure) {
	keys := []object{}
	for _, k := range s.preAuthKeys {
		keys = append(keys, k.render())
	}
	return object{"preAuthKeys": keys}, nil
}

// changePreAuthKey finds nothing wrong with an unknown id before 0.30.
func (s *Server) changePreAuthKey(id string, change func(*preAuthKey)) (object, *failure) {
	if k := find(s.preAuthKeys, func(k *preAuthKey) bool { return decimal(k.id) == id }); k != nil {
		change(k)
	} else if s.config.Version >= V030 {
		return nil, fail(0, http.StatusNotFound, "auth-key not found")
	}
	return object{}, nil
}

func (s *Server) expirePreAuthKey(c call) (object, *failure) {
	var req struct {
		ID string `json:"id"`
	}
	if refusal := c.decode(&req); refusal != nil {
		return nil, refusal
	}
	return s.changePreAuthKey(req.ID, func(k *preAuthKey) { k.expiration = time.Now().UTC() })
}

func (s *Server) deletePreAuthKey(c call) (object, *failure) {
	return s.changePreAuthKey(c.FormValue("id"), func(k *preAuthKey) {
		s.preAuthKeys = slices.DeleteFunc(s.preAuthKeys, func(other *preAuthKey) bool { return other == k })
	})
}
