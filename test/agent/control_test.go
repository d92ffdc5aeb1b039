package agent_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"

	"github.com/tailmoor/tailmoor/agent"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/pki"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// controlName leads to loopback. tsnet treats address literals and localhost apart.
const controlName = "headscale.test"

func init() {
	net.DefaultResolver.PreferGo = true
	net.DefaultResolver.Dial = func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		go answerLookup(&dns.Conn{Conn: far})
		return near, nil
	}
	if err := os.Setenv("NO_PROXY", "*"); err != nil {
		panic(err)
	}
}

// answerLookup knows controlName alone, so that no lookup leaves the process.
func answerLookup(conn *dns.Conn) {
	defer conn.Close()
	query, err := conn.ReadMsg()
	if err != nil {
		return
	}
	reply := new(dns.Msg).SetReply(query)
	reply.RecursionAvailable = true
	switch question := query.Question[0]; {
	case question.Name != controlName+".":
		reply.Rcode = dns.RcodeNameError
	case question.Qtype == dns.TypeA:
		header := dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}
		reply.Answer = []dns.RR{&dns.A{Hdr: header, A: net.IPv4(127, 0, 0, 1)}}
	}
	_ = conn.WriteMsg(reply) // The resolver reports a missing answer.
}

func byName(server string) string { return strings.Replace(server, "127.0.0.1", controlName, 1) }

// controlProxy is a reverse proxy with TLS in front of the control server.
type controlProxy struct {
	url         string
	certificate atomic.Pointer[tls.Certificate]
	// refuseUpgrades imitates a proxy that is not set up for /ts2021.
	refuseUpgrades atomic.Bool
	upgrades       atomic.Int32
}

// proxyControl has the agent use a new proxy, by name, and trust ca for it.
func (s *site) proxyControl(ca *pki.CA) *controlProxy {
	p := &controlProxy{}
	p.certify(ca)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(s.tn.CAPEM)
	forward := httputil.NewSingleHostReverseProxy(must(url.Parse(s.tn.URL))(s.t))
	forward.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}
	forward.ErrorLog = log.New(io.Discard, "", 0)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/ts2021" {
			p.upgrades.Add(1)
			if p.refuseUpgrades.Load() {
				http.Error(w, "no upgrades", http.StatusForbidden)
				return
			}
		}
		forward.ServeHTTP(w, r)
	}))
	server.Config.ErrorLog = forward.ErrorLog
	server.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		return &tls.Config{Certificates: []tls.Certificate{*p.certificate.Load()}}, nil
	}}
	server.StartTLS()
	s.t.Cleanup(server.Close)
	p.url = byName(server.URL)
	s.controlCA(ca.PEM())
	s.envelope.Node.Server = p.url
	s.envelope.Node.CAFile = "../control/ca.crt"
	s.write()
	return p
}

func (p *controlProxy) certify(ca *pki.CA) {
	p.certificate.Store(new(ca.Issue(controlName, "127.0.0.1").TLS))
}

// failsWith waits until the status and the log give a cause.
func (r *running) failsWith(cause string) {
	r.t.Helper()
	r.await("the status has "+cause, func(s envelope.Status) bool {
		return !s.Node.ControlConnected && strings.Contains(s.Node.ControlError, cause)
	})
	eventually(r.t, "the log has "+cause, func() bool {
		for line := range strings.Lines(r.log.String()) {
			if strings.Contains(line, "level=WARN") && strings.Contains(line, cause) {
				return true
			}
		}
		return false
	})
}

func (r *running) connected() {
	r.t.Helper()
	r.await("the control server is connected", func(s envelope.Status) bool {
		return s.Ready && s.Node.ControlConnected && s.Node.ControlError == ""
	})
}

func TestARevocationArrivesAfterTheControlServerRestarts(t *testing.T) {
	for name, setUp := range map[string]func(*site){
		"http":  func(s *site) { s.envelope.Node.Server = byName(s.tn.URL) + "/" },
		"https": func(s *site) { s.proxyControl(pki.NewCA("control")) },
		"http that redirects to https": func(s *site) {
			target := s.proxyControl(pki.NewCA("control")).url
			redirect := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				http.Redirect(w, r, target+r.URL.RequestURI(), http.StatusMovedPermanently)
			}))
			s.t.Cleanup(redirect.Close)
			s.envelope.Node.Server = byName(redirect.URL)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := siteOn(
				t,
				tailnet.New(t, tailnet.Options{PlainHTTP: true}),
				tcpTarget("echo", 7, lineBackend(t, "echo")),
			)
			setUp(s)
			s.write()
			var backends sockets
			r := s.start(backends.count)
			peer := s.peer("alice")
			conn := dial(t, peer, r.reach(peer, 7))
			defer conn.Close()
			wantBackend(t, conn, "echo")

			check(t, s.tn.Stop())
			r.await("the outage shows", func(s envelope.Status) bool { return !s.Node.ControlConnected })
			check(t, s.tn.Resume(t.Context()))
			wantBackend(t, conn, "echo")
			check(t, s.tn.SetPolicy(t.Context(), `{
				"tagOwners": {"tag:web": ["alice@"]},
				"acls": [{"action": "accept", "src": ["alice@"], "dst": ["tag:web:8"]}]
			}`))
			eventually(t, "the agent has cut the connection", func() bool { return backends.open.Load() == 0 })
			r.connected()
		})
	}
}

func TestAFailingControlDialIsReportedBeforeTheJoin(t *testing.T) {
	for cause, setUp := range map[string]func(*site){
		"no such host": func(s *site) { s.envelope.Node.Server = "https://unknown.test" },
		"connection refused": func(s *site) {
			closed := httptest.NewServer(nil)
			closed.Close()
			s.envelope.Node.Server = "https://" + closed.Listener.Addr().String()
		},
		"x509: certificate is": func(s *site) { s.envelope.Node.Server = byName(s.tn.URL) },
		"/ts2021 answered 403": func(s *site) { s.proxyControl(pki.NewCA("control")).refuseUpgrades.Store(true) },
	} {
		t.Run(cause, func(t *testing.T) {
			s := echoSite(t)
			setUp(s)
			s.write()
			r := s.start()
			r.failsWith(cause)
			r.inState(envelope.NodeConnecting, cause)
			r.wantCode("/healthz", http.StatusOK)
		})
	}
}

func TestAFailingControlDialIsReportedAfterTheJoinAndCostsNoReadiness(t *testing.T) {
	s := echoSite(t)
	proxy := s.proxyControl(pki.NewCA("control"))
	r := s.start()
	r.connected()

	proxy.refuseUpgrades.Store(true)
	check(t, s.tn.Stop())
	r.failsWith("GET /key answered 502")
	check(t, s.tn.Resume(t.Context()))
	r.failsWith("/ts2021 answered 403")
	r.wantCode("/readyz", http.StatusOK)
	r.wantCode("/healthz", http.StatusOK)
	proxy.refuseUpgrades.Store(false)
	r.connected()
}

func TestAnUnrelatedCAKeepsTheAgentFromAServerThatOtherRootsVerify(t *testing.T) {
	for name, start := range map[string]func(*site) *running{
		"tsnet's own roots": func(s *site) *running { return s.start() },
		"the system's roots": func(s *site) *running {
			r, _ := s.spawn()
			return r
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := echoSite(t)
			s.controlCA(pki.NewCA("unrelated").PEM())
			s.envelope.Node.CAFile = "../control/ca.crt"
			s.write()
			r := start(s)
			r.failsWith("unknown authority")
			if s.agentNodes() != 0 {
				t.Fatal("the agent has joined")
			}
			s.controlCA(s.tn.CAPEM)
			r.connected()
		})
	}
}

func TestAJoinedAgentReconnectsOnlyToAServerThatItsCAVerifies(t *testing.T) {
	s := echoSite(t)
	proxy := s.proxyControl(pki.NewCA("old"))
	// Another process does not know controlName.
	s.envelope.Node.Server = strings.Replace(proxy.url, controlName, "127.0.0.1", 1)
	s.write()
	// The only path is the relay, whose certificate the system's roots verify, and the bundle does not.
	r, _ := s.spawn("TS_DEBUG_ALWAYS_USE_DERP=true")
	s.wantServed(r)

	next := pki.NewCA("next")
	proxy.certify(next)
	upgrades := proxy.upgrades.Load()
	check(t, s.tn.Stop())
	check(t, s.tn.Resume(t.Context()))
	r.failsWith("unknown authority")
	if proxy.upgrades.Load() != upgrades {
		t.Error("the agent has upgraded a connection that it could not verify")
	}
	s.controlCA(next.PEM())
	r.connected()
}

func TestAServerWithAPathIsRefused(t *testing.T) {
	s := echoSite(t)
	s.envelope.Node.Server += "/headscale"
	s.write()
	_, checked := agent.Check(s.configFile())
	for _, err := range []error{checked, s.start().wait()} {
		if err == nil {
			t.Fatal("the envelope is accepted")
		}
		wantText(t, err.Error(), envelope.RejectedPrefix, "node.server", `"/headscale"`, "/ts2021")
	}
}
