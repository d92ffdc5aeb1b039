package agent_test

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/pki"
)

// relayOnly leaves an agent no CA but its own, and no path but the relay.
var relayOnly = []string{"SSL_CERT_FILE=", "TS_DEBUG_ALWAYS_USE_DERP=true"}

func (s *site) controlCA(pem ...[]byte) {
	s.project("control", map[string][]byte{"ca.crt": slices.Concat(pem...)})
}

// frontControl puts the control server, but not the relay, under another CA.
func (s *site) frontControl(ca *pki.CA) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(s.tn.CAPEM)
	forward := httputil.NewSingleHostReverseProxy(must(url.Parse(s.tn.URL))(s.t))
	forward.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}
	forward.ErrorLog = log.New(io.Discard, "", 0)
	front := httptest.NewUnstartedServer(forward)
	front.Config.ErrorLog = forward.ErrorLog
	front.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Issue("127.0.0.1").TLS}}
	front.StartTLS()
	s.t.Cleanup(front.Close)
	s.envelope.Node.Server = front.URL
}

func TestTheCAOfControlAndRelayFollowsItsFile(t *testing.T) {
	s := echoSite(t)
	ca := pki.NewCA("control")
	s.frontControl(ca)
	s.envelope.Node.CAFile = "../control/ca.crt"
	s.write()
	r, _ := s.spawn(relayOnly...)
	r.inState(envelope.NodeConnecting, "node.caFile")
	s.controlCA(s.tn.CAPEM)
	r.inState(envelope.NodeConnecting, "unknown authority")

	s.controlCA(ca.PEM())
	r.ready()
	eventually(t, "the relay is refused", func() bool {
		return slices.ContainsFunc(strings.Split(r.log.String(), "\n"), func(line string) bool {
			return strings.Contains(line, "derphttp") && strings.Contains(line, "unknown authority")
		})
	})
	s.controlCA(ca.PEM(), s.tn.CAPEM)
	peer := s.peer("alice")
	conn := dial(t, peer, r.reach(peer, 7))
	wantBackend(t, conn, "echo")

	s.controlCA(s.tn.CAPEM)
	eventually(
		t,
		"the bundle is loaded",
		func() bool { return strings.Contains(r.log.String(), envelope.Digest(s.tn.CAPEM)) },
	)
	wantBackend(t, conn, "echo")
	s.controlCA([]byte("nonsense"))
	eventually(
		t,
		"the bundle is refused",
		func() bool { return strings.Contains(r.log.String(), "the last good CA stays") },
	)
	wantBackend(t, conn, "echo")
}

func TestTheRelayIsTrustedFromTheStart(t *testing.T) {
	s := echoSite(t)
	s.envelope.Node.CAFile = s.tn.CAFile
	s.write()
	r, _ := s.spawn(relayOnly...)
	s.wantServed(r)
}
