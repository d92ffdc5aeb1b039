package roles

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tailmoor/tailmoor/agent"
	"github.com/tailmoor/tailmoor/controller/test/headscale"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/test/projected"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

const patience = 60 * time.Second

var (
	addr   = netip.MustParseAddr
	prefix = netip.MustParsePrefix
)

func TestMain(m *testing.M) {
	tailnet.Isolate()
	goleak.VerifyTestMain(m)
}

// policy declares the tests' tags, approves the routers' routes, and has grants.
func policy(grants ...string) string {
	return `{
		"tagOwners": {"tag:gateway": [], "tag:egress": [], "tag:client": [], "tag:db": [], "tag:ingress-evil": []},
		"autoApprovers": {
			"routes": {"10.0.0.0/8": ["tag:gateway"], "fd10::/16": ["tag:gateway"]},
			"exitNode": ["tag:gateway"]
		},
		"grants": [` + strings.Join(grants, ",") + `]}`
}

func grant(src, dst, ports string) string {
	return fmt.Sprintf(`{"src": [%q], "dst": [%q], "ip": [%q]}`, src, dst, ports)
}

var allowAll = grant("*", "*", "*")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually repeats try until it returns nil.
func eventually(t *testing.T, try func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		err := try()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %v", err)
		}
	}
}

func join(t *testing.T, tn *tailnet.Tailnet, hostname, tag string) *tailnet.Peer {
	t.Helper()
	peer, err := tn.Join(t.Context(), tailnet.PeerOptions{Hostname: hostname, Tags: []string{tag}})
	check(t, err)
	return peer
}

// running is an agent in this process, with its files in a projected folder.
type running struct {
	t        *testing.T
	dir      string
	address  string
	envelope envelope.Envelope
	files    map[string][]byte
	// stop is SIGTERM, and returns when the agent has.
	stop func()
}

// start runs e, whose node it fills in. An egress is ephemeral.
func start(
	t *testing.T, tn *tailnet.Tailnet, e envelope.Envelope, dial proxy.DialFunc, files map[string]string,
	edits ...func(*agent.Options),
) *running {
	t.Helper()
	status := must(net.Listen("tcp", "127.0.0.1:0"))
	r := &running{t: t, dir: t.TempDir(), address: status.Addr().String(), envelope: e, files: map[string][]byte{}}
	for name, content := range files {
		r.files[name] = []byte(content)
	}
	r.envelope.Node = envelope.Node{Server: tn.URL, CAFile: tn.CAFile, AuthKeyFile: "key", Hostname: "gateway"}
	if e.Egress != nil {
		r.envelope.Node.Hostname = "egress"
		r.envelope.Node.Ephemeral = true
		r.files["key"] = []byte(egressKey(t, tn).Secret)
	} else {
		r.envelope.Node.State.Dir = t.TempDir()
		r.files["key"] = []byte(must(tn.TaggedKey(t.Context(), "tag:gateway")))
	}
	r.write()
	ctx, cancel := context.WithCancel(context.Background())
	var done sync.WaitGroup
	options := agent.Options{
		ConfigFile: filepath.Join(r.dir, "envelope.json"), StatusListener: status, Dial: dial,
		DrainTimeout: patience, Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
	for _, edit := range edits {
		edit(&options)
	}
	done.Go(func() {
		if err := agent.Run(ctx, options); err != nil {
			t.Errorf("the agent ended with: %v", err)
		}
	})
	r.stop = func() {
		cancel()
		done.Wait()
	}
	t.Cleanup(r.stop)
	r.await("joining", func(s envelope.Status) bool { return s.Node.State == envelope.NodeRunning })
	return r
}

func egressKey(t *testing.T, tn *tailnet.Tailnet) headscale.PreAuthKey {
	t.Helper()
	key, err := tn.Client.CreatePreAuthKey(t.Context(), headscale.PreAuthKeyRequest{
		Tags: []string{"tag:egress"}, Reusable: true, Ephemeral: true, Expiration: time.Now().Add(time.Hour),
	})
	check(t, err)
	return key
}

// write projects the envelope and the files, and returns the envelope's digest.
func (r *running) write() string {
	r.t.Helper()
	data, err := envelope.Encode(r.envelope)
	check(r.t, err)
	r.files["envelope.json"] = data
	check(r.t, projected.Write(r.dir, r.files))
	return envelope.Digest(data)
}

// reload writes, and waits until the envelope is in use.
func (r *running) reload() {
	r.t.Helper()
	digest := r.write()
	r.await("the reload", func(s envelope.Status) bool { return s.Envelope.Digest == digest && s.Envelope.Error == "" })
}

func (r *running) get(path string) []byte {
	r.t.Helper()
	client := http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + r.address + path)
	check(r.t, err)
	defer response.Body.Close()
	return must(io.ReadAll(response.Body))
}

func (r *running) await(what string, done func(envelope.Status) bool) (status envelope.Status) {
	r.t.Helper()
	eventually(r.t, func() error {
		body := r.get("/status")
		status = envelope.Status{}
		check(r.t, json.Unmarshal(body, &status))
		if !done(status) {
			return fmt.Errorf("%s; the status is %s", what, body)
		}
		return nil
	})
	return status
}

func (r *running) status() envelope.Status {
	r.t.Helper()
	return r.await("", func(envelope.Status) bool { return true })
}

func (r *running) awaitMetric(line string) {
	r.t.Helper()
	eventually(r.t, func() error {
		lines := strings.Split(string(r.get("/metrics")), "\n")
		if !slices.Contains(lines, line) {
			ours := slices.DeleteFunc(lines, func(l string) bool { return !strings.HasPrefix(l, "tailmoor_") })
			return fmt.Errorf("no metric %s among\n%s", line, strings.Join(ours, "\n"))
		}
		return nil
	})
}

// ports hands out ports below the range that the kernel picks from, so that
// nothing takes one between freeAddress and the agent.
var ports = struct {
	sync.Mutex
	next int
}{next: 10000 + os.Getpid()%200*100}

// freeAddress returns a loopback address that is free for TCP and UDP.
func freeAddress(t *testing.T) string {
	t.Helper()
	ports.Lock()
	defer ports.Unlock()
	for range 1000 {
		ports.next++
		address := fmt.Sprintf("127.0.0.1:%d", ports.next)
		l, err := net.Listen("tcp", address)
		if err != nil {
			continue
		}
		pc, err := net.ListenPacket("udp", address)
		l.Close()
		if err == nil {
			pc.Close()
			return address
		}
	}
	t.Fatal("found no free port")
	return ""
}
