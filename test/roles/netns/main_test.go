//go:build e2e

package netns

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/netns"
	"github.com/tailmoor/tailmoor/test/stock"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

const (
	patience = 60 * time.Second
	nobody   = 65534
	// control is where the tailnet listens. Every host but a site's has a route to it.
	control = "192.168.0.1"
)

const policy = `{
	"tagOwners": {"tag:gateway": [], "tag:egress": []},
	"autoApprovers": {"routes": {"10.0.0.0/8": ["tag:gateway"], "fd10::/16": ["tag:gateway"]}},
	"grants": [{"src": ["*"], "dst": ["*"], "ip": ["*"]}]}`

func TestMain(m *testing.M) { stock.Main(m) }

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

func eventually(t *testing.T, try func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		err := try()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %v", err)
		}
	}
}

// world is a tailnet, in a namespace that routes between its members.
type world struct {
	*tailnet.Tailnet
	t       *testing.T
	members int
}

func newWorld(t *testing.T) *world {
	self := netns.Self(t)
	self.IP(t, "address", "replace", control+"/32", "dev", "lo")
	self.Sysctl(t, "net.ipv4.ip_forward", "1")
	return &world{t: t, Tailnet: tailnet.New(t, tailnet.Options{
		Addr: netip.MustParseAddr(control), Policy: policy, SplitDNS: map[string][]string{"corp.test": {dnsAddress}},
	})}
}

// member returns a new host that reaches the tailnet, and its address.
func (w *world) member() (*netns.Namespace, string) {
	w.members++
	host := netns.New(w.t)
	network := fmt.Sprintf("192.168.%d.", w.members)
	netns.Join(w.t, netns.Self(w.t).End(network+"1/24"), host.End(network+"2/24"))
	host.IP(w.t, "route", "add", "default", "via", network+"1")
	return host, network + "2"
}

// process is an agent that runs as nobody, with no capability.
type process struct {
	t        *testing.T
	cmd      *exec.Cmd
	dir      string
	status   string
	envelope envelope.Envelope
}

func (w *world) startAgent(host *netns.Namespace, address, role string, e envelope.Envelope) *process {
	t := w.t
	p := &process{
		t:        t,
		dir:      must(os.MkdirTemp(stock.Dir(), role)),
		status:   "http://" + address + ":9080/status",
		envelope: e,
	}
	check(t, os.Chown(p.dir, nobody, nobody))
	p.envelope.Node = envelope.Node{
		Server:      w.URL,
		CAFile:      "ca.pem",
		Hostname:    role,
		AuthKeyFile: "key",
		State:       envelope.State{Dir: "state"},
	}
	p.write("ca.pem", w.CAPEM)
	p.write("key", []byte(must(w.TaggedKey(t.Context(), "tag:"+role))))
	p.write("hosts", []byte(hostFour+" nas.corp.test\n"))
	p.write("envelope.json", must(envelope.Encode(p.envelope)))
	id := fmt.Sprint(nobody)
	p.cmd = host.Command(
		"setpriv",
		"--reuid",
		id,
		"--regid",
		id,
		"--clear-groups",
		"--bounding-set=-all",
		"--no-new-privs",
		"--pdeathsig=KILL",
		filepath.Join(
			stock.Dir(),
			"agent",
		),
		"--config",
		filepath.Join(p.dir, "envelope.json"),
		"--status-address",
		":9080",
	)
	// The agent gets no PATH, and so no ping program.
	p.cmd.Env = []string{"TMPDIR=" + p.dir}
	p.cmd.Args[3] = must(exec.LookPath("setpriv"))
	p.cmd.Stderr = t.Output()
	netns.Start(t, p.cmd)
	p.await("readiness", func(s envelope.Status) bool { return s.Ready })
	return p
}

func (p *process) write(name string, content []byte) {
	path := filepath.Join(p.dir, name)
	check(p.t, os.WriteFile(path+".new", content, 0o644))
	check(p.t, os.Chmod(path+".new", 0o644))
	check(p.t, os.Rename(path+".new", path))
}

func (p *process) await(what string, done func(envelope.Status) bool) (status envelope.Status) {
	p.t.Helper()
	client := http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	eventually(p.t, func() error {
		response, err := client.Get(p.status)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body := must(io.ReadAll(response.Body))
		status = envelope.Status{}
		check(p.t, json.Unmarshal(body, &status))
		if !done(status) {
			return fmt.Errorf("%s; the status is %s", what, body)
		}
		return nil
	})
	return status
}

func (p *process) terminate() {
	p.t.Helper()
	check(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	check(p.t, p.cmd.Wait())
}

// serve runs handle on each connection to a port of host.
func serve(t *testing.T, host *netns.Namespace, address string, handle func(net.Conn)) {
	l := must(host.Listen("tcp", address))
	t.Cleanup(func() { l.Close() })
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
}
