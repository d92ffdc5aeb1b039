package standin

import (
	"net/http"
	"time"

	"github.com/tailmoor/tailmoor/test/tailnet/internal/acl"
)

type policyRequest struct {
	Policy string `json:"policy"`
}

func (s *Server) getPolicy(call) (object, *failure) {
	const status = http.StatusInternalServerError
	switch {
	case s.policyText == nil && s.config.FileMode:
		return nil, fail(status, status, `reading policy from path "": open : no such file or directory`)
	case s.policyText == nil:
		return nil, fail(status, status, "loading ACL from database: acl policy not found")
	case s.config.Version >= V030:
		return object{"policy": *s.policyText, "updatedAt": s.policyTime}, nil
	}
	return object{"policy": *s.policyText, "updatedAt": timeOrNull(s.policyTime)}, nil
}

func (s *Server) setPolicy(c call) (object, *failure) {
	var req policyRequest
	if refusal := c.decode(&req); refusal != nil {
		return nil, refusal
	}
	if s.config.FileMode {
		return nil, fail(http.StatusInternalServerError, http.StatusBadRequest,
			"update is disabled for modes other than 'database'")
	}
	policy, err := s.validateLocked(req.Policy)
	if err != nil {
		return nil, fail(http.StatusInternalServerError, http.StatusBadRequest, "setting policy: %v", err)
	}
	s.policyText = &req.Policy
	s.policyTime = time.Now().UTC()
	// An empty text is stored, and takes effect only at the next start.
	if req.Policy != "" {
		s.policy = policy
	}
	for _, n := range s.nodes {
		s.autoApproveLocked(n)
	}
	s.publishLocked()
	return s.getPolicy(c)
}

func (s *Server) checkPolicy(c call) (object, *failure) {
	var req policyRequest
	if refusal := c.decode(&req); refusal != nil {
		return nil, refusal
	}
	if _, err := s.validateLocked(req.Policy); err != nil {
		return nil, invalid("%v", err)
	}
	return object{}, nil
}

func (s *Server) validateLocked(text string) (acl.Policy, error) {
	policy, err := acl.Parse(text, s.legacy())
	if err != nil {
		return acl.Policy{}, err
	}
	return policy, policy.RunTests(s.subjectsLocked())
}
