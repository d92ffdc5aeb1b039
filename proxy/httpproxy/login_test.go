package httpproxy_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
)

// bindsLogins logs in connections in two steps, as NTLM does: "SCHEME hello" gets
// a challenge, and "SCHEME as-NAME" must follow on the same connection. It tells
// each request who its connection is, and at /stream holds the response open.
func bindsLogins() http.HandlerFunc {
	var challenged, users sync.Map // by the connection's address
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		credentials := strings.Join(r.Header["Authorization"], ",")
		_, wasChallenged := challenged.LoadAndDelete(r.RemoteAddr)
		if _, name, ok := strings.Cut(credentials, "as-"); ok && wasChallenged {
			users.Store(r.RemoteAddr, name)
		}
		user, loggedIn := users.Load(r.RemoteAddr)
		if strings.HasSuffix(credentials, "hello") {
			challenged.Store(r.RemoteAddr, true)
			loggedIn = false
		}
		if !loggedIn {
			// With no WWW-Authenticate, only the request tells the proxy what this is.
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		fmt.Fprint(w, user)
		if r.URL.Path == "/stream" {
			flush(w)
			<-r.Context().Done()
		}
	}
}

// visit returns the status and body of a POST with the given Authorization fields.
func visit(t *testing.T, client *http.Client, authorization ...string) string {
	t.Helper()
	req := request(t, "POST", hostA, "/", strings.NewReader("body"))
	req.Header["Authorization"] = authorization
	resp := start(t, client, req)
	return fmt.Sprint(resp.StatusCode, " ", readAll(t, resp.Body))
}

func logIn(t *testing.T, client *http.Client, name string) {
	t.Helper()
	equal(t, "the first step", visit(t, client, "NTLM hello"), "401 ")
	equal(t, "the second step", visit(t, client, "NTLM as-"+name), "200 "+name)
}

func TestALoginStaysWithItsClientConnectionAndEndsWithIt(t *testing.T) {
	bundles := map[string]proxy.File{"ca.pem": file(caA.PEM())}
	for name, serve := range map[string]func(*testing.T) (*backend, envelope.Target){
		"plain backend": func(t *testing.T) (*backend, envelope.Target) {
			b := httpBackend(t, nil, bindsLogins())
			return b, target(hostA, b.address)
		},
		"TLS backend": func(t *testing.T) (*backend, envelope.Target) {
			b := httpBackend(t, presenting(caA.Issue(innerName)), bindsLogins())
			return b, tlsTarget(b.address)
		},
		"HTTP2 backend": func(t *testing.T) (*backend, envelope.Target) {
			b := h2Backend(t, nil, bindsLogins())
			return b, overH2(target(hostA, b.address))
		},
	} {
		t.Run(name, func(t *testing.T) {
			overBoth(t, func(t *testing.T, major int) {
				b, served := serve(t)
				r := newRig(t)
				r.Update([]envelope.Target{served}, bundles)
				alice := r.client(major)
				bob := r.client(major)
				stranger := r.client(major)
				equal(t, "her first step", visit(t, alice, "NTLM hello"), "401 ")
				equal(t, "his first step", visit(t, bob, "Negotiate hello"), "401 ")
				equal(t, "a stranger in between", visit(t, stranger), "401 ")
				equal(t, "her second step", visit(t, alice, "NTLM as-alice"), "200 alice")
				equal(t, "his second step", visit(t, bob, "Negotiate as-bob"), "200 bob")
				equal(t, "a stranger afterwards", visit(t, stranger), "401 ")

				served.Timeouts.Request = duration(patience)
				r.Update([]envelope.Target{served, target(hostB, b.address)}, bundles)
				time.Sleep(600 * time.Millisecond) // A shared connection would now be too old for a POST.
				equal(t, "she, after a reload", visit(t, alice), "200 alice")
				equal(t, "he, after a reload", visit(t, bob), "200 bob")

				equal(t, "backend connections", b.open.Load(), 3)
				eventually(t, "hers is closed", func() bool {
					alice.CloseIdleConnections()
					return b.open.Load() == 2
				})
				equal(t, "she, on a new connection", visit(t, alice), "401 ")
				r.Update(nil, nil)
				eventually(t, "his is closed with its backend", func() bool { return b.open.Load() == 0 })
			})
		})
	}
}

func TestALoginIsRecognisedInEverySpellingAndPosition(t *testing.T) {
	r := newRig(t, target(hostA, httpBackend(t, nil, bindsLogins()).address))
	for _, fields := range []string{
		"ntlm ", "nEgOtIaTe\t", "Kerberos ", "Nego2 ", "CredSSP ", "Basic eDp5, NTLM ", "Basic eDp5\nNegotiate ",
		"Other TlRMTVNTUAAB",
	} {
		client := r.client(1)
		visit(t, client, strings.Split(fields+"hello", "\n")...)
		equal(t, fields, visit(t, client, strings.Split(fields+"as-alice", "\n")...), "200 alice")
		equal(t, "a stranger after "+fields, visit(t, r.client(1)), "401 ")
	}
}

func TestASharedConnectionIsNotUsedAgainOnceItsBackendMentionsALogin(t *testing.T) {
	answer := func(w http.ResponseWriter, r *http.Request) {
		w.Header()[r.Header.Get("Name")] = r.Header["Value"]
		send(w, r.RemoteAddr)
	}
	for _, served := range []envelope.Target{
		target(hostA, httpBackend(t, nil, answer).address), overH2(target(hostA, h2Backend(t, nil, answer).address)),
	} {
		client := newRig(t, served).client(1)
		for _, c := range []struct {
			name   string
			values []string
			reused bool
		}{
			{"WWW-Authenticate", []string{`Basic realm="x"`, "Bearer"}, true},
			{"WWW-Authenticate", []string{"ntlm"}, false},
			{"www-authenticate", []string{"Bearer", `Basic realm="x",Negotiate abc=`}, false},
			{"Proxy-Authenticate", []string{"NTLM"}, false},
			{"Persistent-Auth", []string{"true"}, false},
		} {
			connection := func() string {
				req := request(t, "GET", hostA, "/", nil)
				req.Header = http.Header{"Name": {c.name}, "Value": c.values}
				return readAll(t, start(t, client, req).Body)
			}
			first := connection()
			second := connection()
			equal(t, fmt.Sprint("reuse after ", c.name, c.values), first == second, c.reused)
		}
	}
}

func TestAnHTTP2ClientsRequestsShareItsLoginUntilAStreamHoldsIt(t *testing.T) {
	r := newRig(t, target(hostA, httpBackend(t, nil, bindsLogins()).address))
	client := r.client(2)
	logIn(t, client, "alice")
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() { equal(t, "a request among others", visit(t, client), "200 alice") })
	}
	wg.Wait()

	expect(t, start(t, client, request(t, "GET", hostA, "/stream", nil)).Body, "alice")
	equal(t, "a request beside the stream", visit(t, client), "401 ")
	logIn(t, client, "alice")
	equal(t, "a stranger", visit(t, r.client(2)), "401 ")
}

func TestALoginSurvivesAChallengeThatComesBeforeTheBodyEnds(t *testing.T) {
	for _, headers := range [][]string{nil, {"Expect: 100-continue"}} {
		answered := make(chan struct{})
		address := tcpBackend(t, func(c *net.TCPConn) {
			from := bufio.NewReader(c)
			readHead(from)
			send(c, "HTTP/1.1 401 Unauthorized\r\nWWW-Authenticate: NTLM x\r\nContent-Length: 0\r\n\r\n")
			answered <- struct{}{}
			if head, _ := readHead(from); strings.HasPrefix(head, "bodyGET") {
				send(c, emptyOK)
			}
		})
		w := newRig(t, target(hostA, address)).wire(t)
		w.head("POST / HTTP/1.1", append(headers, "Authorization: NTLM hello", "Content-Length: 4")...)
		receive(t, "the challenge", answered)
		if headers != nil {
			equal(t, "the interim status", w.response().StatusCode, http.StatusContinue)
		}
		time.Sleep(50 * time.Millisecond) // The challenge gets to the proxy first.
		send(w, "body")
		equal(t, "the first step", w.response().StatusCode, http.StatusUnauthorized)
		w.head("GET / HTTP/1.1", "Authorization: NTLM as-alice")
		equal(t, "the second step", w.response().StatusCode, http.StatusOK)
	}
}
