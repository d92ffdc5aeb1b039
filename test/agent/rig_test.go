package agent_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tailmoor/tailmoor/agent"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/pki"
	"github.com/tailmoor/tailmoor/test/projected"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

const (
	patience = 90 * time.Second
	webName  = "web.example.test"
	webTag   = "tag:web"
)

func TestMain(m *testing.M) {
	tailnet.Isolate()
	// These tests mostly wait, so more of them can run than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		removeProgram()
		os.Exit(code)
	}))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// must unwraps a result: must(f())(t).
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// site is a tailnet and the files of one agent, laid out as in a Pod.
type site struct {
	t        *testing.T
	tn       *tailnet.Tailnet
	dir      string
	ca       *pki.CA // of the served certificate
	envelope envelope.Envelope
	keys     []string
}

// newSite has a key and a certificate in place, and the envelope written.
func newSite(t *testing.T, targets ...envelope.Target) *site {
	t.Parallel()
	return siteOn(t, tailnet.New(t, tailnet.Options{}), targets...)
}

func siteOn(t *testing.T, tn *tailnet.Tailnet, targets ...envelope.Target) *site {
	s := &site{t: t, tn: tn, dir: t.TempDir(), ca: pki.NewCA("front")}
	s.envelope.Node = envelope.Node{
		Server: tn.URL, InsecureHTTP: strings.HasPrefix(tn.URL, "http:"), Hostname: "web",
		AuthKeyFile: "../key/authkey", State: envelope.State{Dir: "../state"},
	}
	s.newKey()
	s.certificate(s.ca.Issue(webName))
	s.publish(targets...)
	return s
}

func (s *site) project(folder string, files map[string][]byte) {
	s.t.Helper()
	check(s.t, projected.Write(filepath.Join(s.dir, folder), files))
}

func (s *site) configFile() string { return filepath.Join(s.dir, "config", "envelope.json") }

func (s *site) newKey() { s.setKey(must(s.tn.TaggedKey(s.t.Context(), webTag))(s.t)) }

func (s *site) setKey(key string) {
	s.keys = append(s.keys, key)
	s.project("key", map[string][]byte{"authkey": []byte(key + "\n")})
}

func (s *site) removeKey() { check(s.t, os.RemoveAll(filepath.Join(s.dir, "key"))) }

func (s *site) certificate(leaf pki.Leaf) {
	s.project("tls", map[string][]byte{"tls.crt": leaf.CertPEM, "tls.key": leaf.KeyPEM})
}

// publish writes the envelope with new targets, and returns its digest.
func (s *site) publish(targets ...envelope.Target) string {
	s.envelope.Targets = targets
	s.envelope.TLS = nil
	for _, target := range targets {
		if target.Mode == envelope.ModeHTTP {
			s.envelope.TLS = &envelope.TLS{CertFile: "../tls/tls.crt", KeyFile: "../tls/tls.key"}
		}
	}
	return s.write()
}

func (s *site) write() string { return s.writeRaw(must(envelope.Encode(s.envelope))(s.t)) }

func (s *site) writeRaw(content []byte) string {
	s.project("config", map[string][]byte{"envelope.json": content})
	return envelope.Digest(content)
}

func (s *site) peer(user string) *tailnet.Peer {
	return must(s.tn.Join(s.t.Context(), tailnet.PeerOptions{Hostname: user, User: user + "@"}))(s.t)
}

// agentNodes counts the nodes that agents have registered.
func (s *site) agentNodes() (count int) {
	for _, node := range must(s.tn.Client.Nodes(s.t.Context()))(s.t) {
		if node.Name == "web" {
			count++
		}
	}
	return count
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// running is an agent, in this process or in another.
type running struct {
	t       *testing.T
	address string // of the status port
	log     *logBuffer
	// terminate asks it to stop, and wait returns how it ended.
	terminate func()
	wait      func() error
}

func (s *site) start(changes ...func(*agent.Options)) *running {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(s.t)
	ctx, cancel := context.WithCancel(context.Background())
	r := &running{t: s.t, address: listener.Addr().String(), log: new(logBuffer), terminate: cancel}
	logger := slog.New(slog.NewTextHandler(r.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	opts := agent.Options{
		ConfigFile:     s.configFile(),
		StatusListener: listener,
		Logger:         logger,
		Version:        "test",
		DrainTimeout:   patience,
	}
	for _, change := range changes {
		change(&opts)
	}
	done := make(chan error, 1)
	go func() { done <- agent.Run(ctx, opts) }()
	r.wait = sync.OnceValue(func() error { return <-done })
	s.adopt(r)
	return r
}

func withAccessLog(to io.Writer) func(*agent.Options) {
	return func(o *agent.Options) {
		o.AccessLog = slog.New(slog.NewTextHandler(to, nil))
		o.ForceAccessLog = true
	}
}

// adopt stops r with the test, and holds every agent to logging no key.
func (s *site) adopt(r *running) {
	s.t.Cleanup(func() {
		r.terminate()
		_ = r.wait() // Tests that care have looked.
		for _, key := range s.keys {
			if strings.Contains(r.log.String(), key) {
				s.t.Error("the log holds a pre-auth key")
			}
		}
		for line := range strings.Lines(r.log.String()) {
			if s.t.Failed() && !strings.Contains(line, "level=DEBUG") {
				s.t.Log(strings.TrimSpace(line))
			}
		}
	})
}

func (r *running) stop() {
	r.t.Helper()
	r.terminate()
	check(r.t, r.wait())
}

// get asks the status port.
func (r *running) get(path string) (code int, body string) {
	r.t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}
	response := must(client.Get("http://" + r.address + path))(r.t)
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body))(r.t))
}

func (r *running) wantCode(path string, want int) {
	r.t.Helper()
	if code, body := r.get(path); code != want {
		r.t.Fatalf("%s answers %d %q, want %d", path, code, body, want)
	}
}

func (r *running) status() (status envelope.Status) {
	r.t.Helper()
	_, body := r.get("/status")
	check(r.t, json.Unmarshal([]byte(body), &status))
	return status
}

func (r *running) await(what string, holds func(envelope.Status) bool) (status envelope.Status) {
	r.t.Helper()
	eventually(r.t, what, func() bool {
		status = r.status()
		return holds(status)
	})
	return status
}

func (r *running) ready() envelope.Status {
	r.t.Helper()
	return r.await("the agent is ready", func(s envelope.Status) bool { return s.Ready })
}

func (r *running) inState(state envelope.NodeState, message string) envelope.Status {
	r.t.Helper()
	return r.await(fmt.Sprintf("the node is %s with %q", state, message), func(s envelope.Status) bool {
		return s.Node.State == state && strings.Contains(s.Node.Message, message)
	})
}

func (r *running) serves(digest string) {
	r.t.Helper()
	r.await("the envelope is in use", func(s envelope.Status) bool {
		return s.Envelope == envelope.FileStatus{Digest: digest}
	})
}

// at returns a port of the agent on the tailnet.
func (r *running) at(port uint16) string {
	r.t.Helper()
	status := r.inState(envelope.NodeRunning, "")
	return netip.AddrPortFrom(status.Node.Addresses[0], port).String()
}

// reach returns a port of the agent once peer can connect to it.
func (r *running) reach(peer *tailnet.Peer, port uint16) string {
	r.t.Helper()
	address := r.at(port)
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	check(r.t, peer.WaitReachable(ctx, address))
	return address
}

// browser sends every request to the agent's port 443.
func (s *site) browser(peer *tailnet.Peer, r *running) *http.Client {
	return s.browserAt(peer, r.reach(peer, 443))
}

func (s *site) browserAt(peer *tailnet.Peer, address string) *http.Client {
	transport := &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return peer.Dial(ctx, "tcp", address)
		},
		TLSClientConfig:   &tls.Config{RootCAs: s.ca.Pool()},
		ForceAttemptHTTP2: true,
	}
	s.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: patience}
}

// fetch returns the status and the body, or the error, as one text.
func fetch(client *http.Client, path string) string {
	response, err := client.Get("https://" + webName + path)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%d %s", response.StatusCode, body)
}

func wantFetch(t *testing.T, client *http.Client, prefix string) {
	t.Helper()
	if got := fetch(client, "/"); !strings.HasPrefix(got, prefix) {
		t.Fatalf("the answer is %q, want %q", got, prefix)
	}
}
