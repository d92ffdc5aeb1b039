//go:build e2e && linux

package transport

import (
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/netns"
	"github.com/tailmoor/tailmoor/test/pki"
	"github.com/tailmoor/tailmoor/test/stock"
)

// agent is the built program, on a host.
type agent struct {
	*host
	cmd *exec.Cmd
	// dir has the envelope, whose paths are relative to it.
	dir string
	// env is all of its environment.
	env []string
	log *os.File
	// addresses are its tailnet addresses, IPv4 first.
	addresses []netip.Addr
}

// newAgent fills in the envelope's node. The agent's memory limit is 256 MiB.
func (w *world) newAgent(h *host, e envelope.Envelope) *agent {
	a := &agent{host: h, dir: w.t.TempDir(), env: []string{"TAILMOOR_MEMORY_LIMIT_MIB=256"}}
	a.log = must(os.Create(filepath.Join(w.t.TempDir(), "log")))
	w.t.Cleanup(func() {
		a.log.Close()
		if w.t.Failed() {
			w.t.Logf("the agent's log:\n%s", must(os.ReadFile(a.log.Name())))
		}
	})
	e.Node.Server = w.URL
	e.Node.CAFile = w.CAFile
	e.Node.Hostname = fmt.Sprint("agent-", w.hosts)
	e.Node.AuthKeyFile = "key"
	e.Node.State.Dir = "state"
	a.write("envelope.json", must(envelope.Encode(e)))
	a.write("key", []byte(must(w.TaggedKey(w.t.Context(), "tag:agent"))))
	return a
}

func (w *world) startAgent(h *host, e envelope.Envelope) *agent { return w.newAgent(h, e).start() }

// write replaces one of the agent's files in one step.
func (a *agent) write(name string, content []byte) {
	path := filepath.Join(a.dir, name)
	check(a.t, os.WriteFile(path+".new", content, 0o600))
	check(a.t, os.Rename(path+".new", path))
}

// start waits until the agent is ready.
func (a *agent) start() *agent {
	a.cmd = a.Command(filepath.Join(stock.Dir(), "agent"),
		"--config", filepath.Join(a.dir, "envelope.json"), "--status-address", ":9080")
	a.cmd.Env = a.env
	a.cmd.Stderr = a.log
	netns.Start(a.t, a.cmd)
	eventually(a.t, func() error {
		status, err := a.status()
		if err == nil && !status.Ready {
			return fmt.Errorf("the agent's status is %+v", status)
		}
		a.addresses = status.Node.Addresses
		return err
	})
	return a
}

// stop waits until the agent has ended.
func (a *agent) stop(signal syscall.Signal) {
	check(a.t, a.cmd.Process.Signal(signal))
	if err := a.cmd.Wait(); signal != syscall.SIGKILL {
		check(a.t, err)
	}
}

func (a *agent) get(path string) ([]byte, error) {
	client := http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + a.address + ":9080" + path)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

func (a *agent) status() (status envelope.Status, err error) {
	body, err := a.get("/status")
	if err != nil {
		return status, err
	}
	return status, json.Unmarshal(body, &status)
}

// metric returns the sum of all series with a name.
func (a *agent) metric(name string) (sum int) {
	series := regexp.MustCompile(`(?m)^tailmoor_` + name + `(?:\{.*\})? (\S+)$`)
	found := series.FindAllSubmatch(must(a.get("/metrics")), -1)
	if len(found) == 0 {
		a.t.Fatalf("there is no metric %s", name)
	}
	for _, match := range found {
		sum += int(must(strconv.ParseFloat(string(match[1]), 64)))
	}
	return sum
}

// peakMiB is the most memory that the process has had resident.
func (a *agent) peakMiB() int {
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", a.cmd.Process.Pid)))
	return must(strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))) >> 10
}

// forwarding is an ingress that forwards a port to the same one of a backend.
func forwarding(mode envelope.Mode, backend string, port uint16) envelope.Envelope {
	return envelope.Envelope{Targets: []envelope.Target{{
		Name: "target", Mode: mode, Port: port, Backend: envelope.Backend{Address: fmt.Sprint(backend, ":", port)},
	}}}
}

// tcpIngress forwards a port to the same one on the agent's loopback.
func tcpIngress(port uint16) envelope.Envelope {
	return forwarding(envelope.ModeTCP, "127.0.0.1", port)
}

// webName is the host of an HTTP ingress.
const webName = "web.test"

// startWeb runs an HTTP ingress on port 443 before handler, and returns the roots that verify it.
func (w *world) startWeb(h *host, handler http.Handler) (*agent, *x509.CertPool) {
	backend := &http.Server{Handler: handler}
	listener := must(h.Listen("tcp", "127.0.0.1:443"))
	go func() { _ = backend.Serve(listener) }() // It ends with the Close below.
	w.t.Cleanup(func() { backend.Close() })

	e := forwarding(envelope.ModeHTTP, "127.0.0.1", 443)
	e.Targets[0].DNSName = webName
	e.CertificateDNSNames = []string{webName}
	e.TLS = &envelope.TLS{CertFile: "tls.crt", KeyFile: "tls.key"}
	a := w.newAgent(h, e)
	ca := pki.NewCA("web")
	leaf := ca.Issue(webName)
	a.write("tls.crt", leaf.CertPEM)
	a.write("tls.key", leaf.KeyPEM)
	return a.start(), ca.Pool()
}

// newSite returns a host that only h can reach.
func (w *world) newSite(h *host) *host {
	site := &host{Namespace: netns.New(w.t), t: w.t, address: "10.20.0.7"}
	site.link = netns.Join(w.t, h.End("10.20.0.1/24"), site.End(site.address+"/24"))
	return site
}

// startRouter runs a router before a host that serves transfers, and returns that host's address.
func (w *world) startRouter(h *host) (*agent, netip.Addr) {
	site := w.newSite(h)
	site.serve(fmt.Sprint(":", transferPort), serveTransfer)
	routes := []netip.Prefix{netip.MustParsePrefix("10.20.0.0/24")}
	router := w.startAgent(h, envelope.Envelope{Gateway: &envelope.Gateway{Routes: routes}})
	return router, netip.MustParseAddr(site.address)
}
