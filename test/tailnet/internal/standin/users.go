package standin

import (
	"cmp"
	"net/http"
	"time"

	"tailscale.com/tailcfg"
)

// user does not change once it is made.
type user struct {
	ID          uint64    `json:"id,string"`
	Name        string    `json:"name"`
	DisplayName string    `json:"displayName"`
	CreatedAt   time.Time `json:"createdAt"`
}

// taggedDevices owns every tagged node.
var taggedDevices = &user{ID: 2147455555, Name: "tagged-devices", DisplayName: "Tagged Devices"}

func (u *user) profile() tailcfg.UserProfile {
	return tailcfg.UserProfile{ID: tailcfg.UserID(u.ID), LoginName: u.Name, DisplayName: cmp.Or(u.DisplayName, u.Name)}
}

func unknownUser() *failure {
	return fail(http.StatusInternalServerError, http.StatusNotFound, "user not found")
}

func (s *Server) userLocked(name string) *user {
	return find(s.users, func(u *user) bool { return u.Name == name })
}

func (s *Server) createUser(c call) (object, *failure) {
	var req struct {
		Name        string `json:"name"`
		DisplayName string `json:"displayName"`
	}
	if refusal := c.decode(&req); refusal != nil {
		return nil, refusal
	}
	switch taken := s.userLocked(req.Name) != nil; {
	case len(req.Name) < 2:
		return nil, fail(http.StatusInternalServerError, http.StatusBadRequest,
			"creating user: the name needs two characters")
	case taken && c.strict:
		return nil, fail(0, http.StatusConflict, "user already exists")
	case taken:
		return nil, fail(http.StatusInternalServerError, 0, "creating user: UNIQUE constraint failed")
	}
	u := &user{ID: uint64(len(s.users) + 1), Name: req.Name, DisplayName: req.DisplayName, CreatedAt: time.Now().UTC()}
	s.users = append(s.users, u)
	return object{"user": u}, nil
}

func (s *Server) listUsers(c call) (object, *failure) {
	users := []*user{}
	for _, u := range s.users {
		if name := c.FormValue("name"); name == "" || name == u.Name {
			users = append(users, u)
		}
	}
	return object{"users": users}, nil
}
