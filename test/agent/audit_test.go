package agent_test

import (
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/agent"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// places are how the audit trail names what an auditedSite serves.
var places = []string{
	"protocol=https host=" + webName + " port=443 target=web",
	"protocol=tls host=db.example.test port=8443 target=tls",
	"protocol=tcp port=7 target=tcp",
	"protocol=udp port=7 target=udp",
}

// auditedSite has a route of each protocol, for the set named guests.
func auditedSite(t *testing.T) *site {
	s := newGuardedSite(t, tcpTarget("none", 1, "127.0.0.1:1"))
	e := &s.envelope
	e.Targets = nil
	e.Certificates = []envelope.Certificate{{Name: "web", CertFile: "../tls/tls.crt", KeyFile: "../tls/tls.key"}}
	e.Listeners = []envelope.Listener{
		{Name: "web", Port: 443, Protocol: envelope.ProtocolHTTPS, Certificates: []string{"web"}},
		{Name: "tls", Port: 8443, Protocol: envelope.ProtocolTLS, GatewayRules: true, Passthrough: true},
		{Name: "tcp", Port: 7, Protocol: envelope.ProtocolTCP},
		{Name: "udp", Port: 7, Protocol: envelope.ProtocolUDP},
	}
	e.Backends = []envelope.Backend{
		{Name: "web", Address: newWebBackend(t, nil).target().Backend.Address},
		{Name: "tls", Address: tcpBackend(t, func(c *net.TCPConn) { _, _ = c.Read(make([]byte, 1)) })},
		{Name: "tcp", Address: lineBackend(t, "lines")},
		{Name: "udp", Address: udpBackend(t, "datagrams")},
	}
	for _, l := range e.Listeners {
		e.Routes = append(e.Routes, envelope.Route{
			ID: l.Name, Listeners: []string{l.Name}, Backends: []envelope.BackendRef{{Name: l.Name}},
			Access: &envelope.Access{Allow: []string{"guests"}},
		})
	}
	return s
}

func (s *site) invite(guests envelope.Callers) {
	guests.Name = "guests"
	s.envelope.Callers = []envelope.Callers{guests}
	s.write()
}

// tryEverything leaves the outcomes to the log.
func tryEverything(s *site, r *running, peer *tailnet.Peer) {
	fetch(s.browser(peer, r), "/")
	_ = tls.Client(dial(s.t, peer, r.at(8443)), &tls.Config{ServerName: "db.example.test"}).Handshake()
	if conn, err := peer.Dial(s.t.Context(), "tcp", r.at(7)); err == nil {
		conn.Close()
	}
	must(dialUDP(s.t, peer, r.at(7)).Write([]byte("ping")))(s.t)
}

// awaitTrail waits for a line about each of the places, and wants just one.
func (r *running) awaitTrail(message, caller string) {
	r.t.Helper()
	for _, place := range places {
		line := regexp.MustCompile(`msg="` + message + `" ` + caller + ` address=\S+ ` + regexp.QuoteMeta(place))
		eventually(r.t, "the log has "+line.String(), func() bool { return line.MatchString(r.log.String()) })
		if found := line.FindAllString(r.log.String(), -1); len(found) > 1 {
			r.t.Errorf("the log repeats itself: %q", found)
		}
	}
}

func TestTheAuditTrailNamesTheCallersOfEveryProtocol(t *testing.T) {
	s := auditedSite(t)
	guests := s.user("alice")
	s.invite(guests)
	alice := s.peer("alice")
	runner := s.taggedPeer("runner", "tag:eu")
	r := s.start()
	for range 3 {
		tryEverything(s, r, alice)
		tryEverything(s, r, runner)
	}
	const her = `user=alice userId=\d+ node=alice\S*`
	r.awaitTrail("access started", her)
	r.awaitTrail("access refused", `tags=tag:eu node=runner\S*`)
	if strings.Contains(r.log.String(), "access ended") {
		t.Error("the log says that access has ended, which it has not")
	}

	guests.Until = time.Now().Add(time.Second)
	s.invite(guests)
	r.awaitTrail("access ended", her)
}

func TestTheAuditTrailTellsWhenThePolicyAloneEndsAccess(t *testing.T) {
	s := auditedSite(t)
	s.invite(envelope.Callers{AnyUser: true})
	alice := s.peer("alice")
	r := s.start()
	tryEverything(s, r, alice)
	const her = `user=alice userId=\d+ node=alice\S*`
	r.awaitTrail("access started", her)
	s.setPolicy(portGrant("alice@", "tcp:9"))
	r.awaitTrail("access ended", her)
	wantText(t, r.log.String(), "the policy no longer lets the caller reach the port")
}

func TestTheEnvelopeTurnsOnAnAccessLogWithoutCredentials(t *testing.T) {
	s := auditedSite(t)
	s.invite(envelope.Callers{AnyUser: true})
	alice := s.peer("alice")
	lines := new(logBuffer)
	r := s.start(func(o *agent.Options) { o.AccessLog = slog.New(slog.NewTextHandler(lines, nil)) })
	browser := s.browser(alice, r)
	fetch(browser, "/unlogged")
	r.awaitMetric(`tailmoor_http_requests_total{code="2xx",target="web"} 1`)

	s.envelope.AccessLog = true
	r.serves(s.write())
	url := "https://alice:hush@" + webName + "/cart;jsessionid=hush/items?token=hush"
	request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))(t)
	request.Header.Set("Cookie", "session=hush")
	must(browser.Do(request))(t).Body.Close()
	raw := tls.Client(dial(t, alice, r.at(443)), &tls.Config{ServerName: webName, RootCAs: s.ca.Pool()})
	must(io.WriteString(raw, "POST /trailer HTTP/1.1\r\nHost: "+webName+"\r\nTransfer-Encoding: chunked\r\n\r\n"+
		"0\r\nAuthorization hush\r\n\r\n"))(t)
	dial(t, alice, r.at(7)).Close()
	for _, want := range []string{
		`request .*node=alice.*path=/cart/items `, `path=/trailer`, `connection .*user=alice`,
	} {
		line := regexp.MustCompile(want)
		eventually(t, "the access log has "+want, func() bool { return line.MatchString(lines.String()) })
	}
	if text := lines.String(); strings.Contains(text, "hush") || strings.Contains(text, "unlogged") {
		t.Errorf("the access log has too much:\n%s", text)
	}
}
