package agent_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

var programDir string

// program is AGENT_BIN, or else built once.
var program = sync.OnceValues(func() (path string, err error) {
	path = os.Getenv("AGENT_BIN")
	if path != "" {
		return path, nil
	}
	programDir, err = os.MkdirTemp("", "agent-program-")
	if err != nil {
		return "", err
	}
	path = filepath.Join(programDir, "agent")
	if out, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, "../../cmd/agent").
		CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the agent: %w\n%s", err, out)
	}
	return path, nil
})

func removeProgram() { _ = os.RemoveAll(programDir) }

func (s *site) command(env []string, args ...string) *exec.Cmd {
	cmd := exec.Command(must(program())(s.t), args...)
	cmd.Env = append(s.tn.AgentEnv(), env...)
	return cmd
}

// spawn runs the program. kill ends it without warning.
func (s *site) spawn(env ...string) (r *running, kill func()) {
	addressFile := filepath.Join(s.t.TempDir(), "address")
	cmd := s.command(
		env,
		"--config",
		s.configFile(),
		"--status-address",
		"127.0.0.1:0",
		"--status-address-file",
		addressFile,
		"--log-level",
		"debug",
		"--log-format",
		"text",
		"--drain-timeout",
		patience.String(),
	)
	r = &running{t: s.t, log: new(logBuffer), wait: sync.OnceValue(cmd.Wait)}
	cmd.Stdout = r.log
	cmd.Stderr = r.log
	check(s.t, cmd.Start())
	// A signal fails only if the process has ended.
	r.terminate = func() { _ = cmd.Process.Signal(syscall.SIGTERM) }
	s.adopt(r)
	eventually(s.t, "the status address is written", func() bool {
		address, err := os.ReadFile(addressFile)
		r.address = strings.TrimSpace(string(address))
		return err == nil
	})
	return r, func() {
		check(s.t, cmd.Process.Kill())
		_ = r.wait() // It was killed.
	}
}

func TestSIGTERMFinishesWhatIsInFlightAndExitsZero(t *testing.T) {
	backend := newWebBackend(t, nil)
	s := newSite(t, backend.target(), tcpTarget("echo", 7, lineBackend(t, "echo")))
	r, _ := s.spawn()
	peer := s.peer("alice")
	finish := openStream(t, s.browser(peer, r))
	web := r.at(443)
	echo := r.at(7)
	conn := dial(t, peer, echo)
	wantBackend(t, conn, "echo")
	wantText(
		t,
		string(must(s.command(nil, "status", "--status-address", r.address).Output())(t)),
		"Running",
		"Target web",
		"web.tailnet.test",
	)

	r.terminate()
	node := r.inState(envelope.NodeDraining, "").Node
	r.wantCode("/readyz", http.StatusServiceUnavailable)
	r.wantCode("/healthz", http.StatusOK)
	for _, address := range []string{web, echo} {
		eventually(t, "new connections are refused", func() bool {
			late, err := peer.Dial(t.Context(), "tcp", address)
			if err == nil {
				late.Close()
			}
			return err != nil
		})
	}
	wantBackend(t, conn, "echo")
	conn.Close()
	backend.release()
	check(t, finish())
	check(t, r.wait())
	wantSameNode(t, s.start().ready().Node, node)
}

func TestAKilledAgentReturnsAsTheSameNodeWhateverTheEnvironmentSays(t *testing.T) {
	t.Parallel()
	// This release makes a new node of any start with a fresh key.
	s := siteOn(t, tailnet.New(t, tailnet.Options{Dialect: tailnet.V028}), tcpTarget("echo", 7, lineBackend(t, "echo")))
	r, kill := s.spawn()
	node := r.ready().Node
	kill()
	stray := must(s.tn.TaggedKey(t.Context(), webTag))(t)
	r, _ = s.spawn("TS_AUTHKEY="+stray, "TS_AUTH_KEY="+stray, "TSNET_FORCE_LOGIN=1")
	wantSameNode(t, r.ready().Node, node)
}

func TestARefusedEnvelopeAtStartEndsTheProgram(t *testing.T) {
	s := echoSite(t)
	good := string(must(os.ReadFile(s.configFile()))(t))
	for _, c := range []struct{ content, env, cause string }{
		{strings.Replace(good, `"version": 1`, `"version": 99`, 1), "A=b", "version: 99 is newer"},
		{good, envelope.EnvConfigProtocol + "=http-v2", "markers.configProtocol"},
		{
			strings.Replace(good, `"node"`, `"markers": {"configProtocol": "http-v1"}, "node"`, 1),
			envelope.EnvConfigProtocol + "=", "markers.configProtocol",
		},
	} {
		s.writeRaw([]byte(c.content))
		terminationLog := filepath.Join(t.TempDir(), "termination-log")
		err := s.command([]string{c.env}, "--config", s.configFile(), "--status-address", "off", "--termination-log",
			terminationLog).
			Run()
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 {
			t.Fatalf("%s: the program ends with %v, want exit status 1", c.cause, err)
		}
		if got := string(
			must(os.ReadFile(terminationLog))(t),
		); !strings.HasPrefix(
			got,
			envelope.RejectedPrefix+c.cause,
		) {
			t.Errorf("the termination log is %q, want the cause %q", got, c.cause)
		}
	}
	if s.agentNodes() != 0 {
		t.Error("a refused envelope has joined")
	}
}

func (r *running) gauge(name string) int {
	r.t.Helper()
	_, metrics := r.get("/metrics")
	match := regexp.MustCompile(`(?m)^` + name + ` (\d+)$`).FindStringSubmatch(metrics)
	if match == nil {
		r.t.Fatalf("there is no metric %s", name)
	}
	return must(strconv.Atoi(match[1]))(r.t)
}

func TestAVanishedPeerFreesItsBackendSockets(t *testing.T) {
	const conns = 40
	var open atomic.Int64
	s := newSite(t, tcpTarget("db", 7, tcpBackend(t, func(c *net.TCPConn) {
		if n, _ := c.Read(make([]byte, 1)); n == 0 {
			return // a probe
		}
		open.Add(1)
		defer open.Add(-1)
		// No answer: with data unacknowledged, the two minutes of retransmission
		// would apply, and not the keepalive that is shortened here.
		_, _ = io.Copy(io.Discard, c)
	})))
	r, _ := s.spawn("TS_NETSTACK_KEEPALIVE_IDLE=1s", "TS_NETSTACK_KEEPALIVE_INTERVAL=500ms")
	peer := s.peer("alice")
	address := r.reach(peer, 7)
	goroutines := r.gauge("go_goroutines")
	descriptors := r.gauge("process_open_fds")
	for range conns {
		must(dial(t, peer, address).Write([]byte("x")))(t)
	}
	eventually(t, "all connections are open", func() bool { return open.Load() == conns })

	// Closing the peer could send resets. With its tunnel shut, nothing gets out.
	check(t, peer.TSNet().Sys().Tun.Get().Close())
	eventually(t, "the backend's sockets are closed", func() bool { return open.Load() == 0 })
	eventually(t, "goroutines and descriptors are back", func() bool {
		return r.gauge("go_goroutines") <= goroutines+5 && r.gauge("process_open_fds") <= descriptors+2
	})
}

// TestTheManualsExampleServes runs the envelope in docs/guides/standalone-agent.md, with the
// test's own control server, backends and folders.
func TestTheManualsExampleServes(t *testing.T) {
	s := newSite(t, tcpTarget("unused", 1, "127.0.0.1:1"))
	manual := string(must(os.ReadFile("../../docs/guides/standalone-agent.md"))(t))
	_, example, _ := strings.Cut(manual, "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	example = strings.NewReplacer(
		"https://headscale.example.com", s.tn.URL,
		"/var/lib/tailmoor", t.TempDir(),
		"127.0.0.1:3000", newWebBackend(t, nil).Listener.Addr().String(),
		"127.0.0.1:5432", lineBackend(t, "postgres"),
		"\n", "\r\n",
	).Replace(example)
	leaf := s.ca.Issue(webName)
	s.project("config", map[string][]byte{
		"envelope.json": []byte(
			"\ufeff" + example,
		),
		"authkey": []byte(s.keys[0]),
		"tls.crt": leaf.CertPEM,
		"tls.key": leaf.KeyPEM,
	})
	wantText(
		t,
		string(must(s.command(nil, "check", "--strict", "--config", s.configFile()).Output())(t)),
		"valid ingress envelope",
	)

	r, _ := s.spawn()
	peer := s.peer("alice")
	wantFetch(t, s.browser(peer, r), "200 hello")
	wantBackend(t, dial(t, peer, r.at(5432)), "postgres")

	var status envelope.Status
	check(
		t,
		json.Unmarshal(
			must(s.command(nil, "status", "-o", "json", "--status-address", r.address).Output())(t),
			&status,
		),
	)
	if status.Envelope.Digest != envelope.Digest([]byte("\ufeff"+example)) {
		t.Errorf("the digest %s is not that of the file's bytes", status.Envelope.Digest)
	}
	_, metrics := r.get("/metrics")
	reference := string(must(os.ReadFile("../../docs/reference/metrics.md"))(t))
	for _, match := range regexp.MustCompile(`(?m)^# TYPE (tailmoor_\w+)`).FindAllStringSubmatch(metrics, -1) {
		if !strings.Contains(reference, "`"+match[1]+"`") {
			t.Errorf("the manual lacks the metric %s", match[1])
		}
	}
}
