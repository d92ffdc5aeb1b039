package agent_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
)

func TestAnAgentFollowsTheTokenThatTheKubeletRotates(t *testing.T) {
	s := auditedSite(t)
	s.envelope.ProbeInterval = new(envelope.Duration(time.Hour))
	api := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("Authorization"), " as ", r.Header.Get("Impersonate-User"))
	}))
	api.EnableHTTP2 = true
	api.TLS = &tls.Config{Certificates: []tls.Certificate{s.ca.Issue("api.test").TLS}}
	api.StartTLS()
	t.Cleanup(api.Close)
	s.envelope.Backends[0] = envelope.Backend{
		Name: "web", Address: api.Listener.Addr().String(), HTTP2: true,
		TLS:        &envelope.BackendTLS{ServerName: "api.test", CAFile: "../account/ca.crt"},
		Kubernetes: &envelope.Kubernetes{TokenFile: "../account/token"},
	}
	rotate := func(token string) {
		s.project("account", map[string][]byte{"ca.crt": s.ca.PEM(), "token": []byte(token)})
	}
	rotate("first")
	guests := s.user("alice")
	guests.Login = "alice"
	s.invite(guests)
	r := s.start()
	browser := s.browser(s.peer("alice"), r)
	wantFetch(t, browser, "200 Bearer first as tailnet:alice")
	rotate("second")
	eventually(t, "the new token is sent", func() bool {
		return fetch(browser, "/") == "200 Bearer second as tailnet:alice"
	})

	s.project("account", map[string][]byte{"ca.crt": s.ca.PEM()})
	status := r.await("the token is missed", func(s envelope.Status) bool {
		return s.Backends[0].Probe == envelope.ProbeUnreachable
	})
	wantText(t, status.Backends[0].Message, "account/token is unusable")
	rotate("third")
	r.await("the token is back", func(s envelope.Status) bool { return s.Backends[0].Probe == envelope.ProbeReachable })
}
