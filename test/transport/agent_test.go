//go:build e2e && linux

package transport

import (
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

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/netns"
	"github.com/tailmoor/tailmoor/test/stock"
)

// agent is the built program, on a host.
type agent struct {
	*host
	cmd *exec.Cmd
	// dir has the envelope, whose paths are relative to it.
	dir string
	// addresses are its tailnet addresses, IPv4 first.
	addresses []netip.Addr
}

// startAgent fills in the envelope's node, and waits until the agent is ready. Its memory
// limit is 256 MiB unless env, which is all the rest of its environment, says otherwise.
func (w *world) startAgent(h *host, e envelope.Envelope, env ...string) *agent {
	t := w.t
	a := &agent{host: h, dir: t.TempDir()}
	e.Node.Server = w.URL
	e.Node.CAFile = w.CAFile
	e.Node.Hostname = fmt.Sprint("agent-", w.hosts)
	e.Node.AuthKeyFile = "key"
	e.Node.State.Dir = "state"
	config := filepath.Join(a.dir, "envelope.json")
	check(t, os.WriteFile(config, must(envelope.Encode(e)), 0o600))
	check(t, os.WriteFile(filepath.Join(a.dir, "key"), []byte(must(w.TaggedKey(t.Context(), "tag:agent"))), 0o600))

	a.cmd = h.Command(filepath.Join(stock.Dir(), "agent"), "--config", config, "--status-address", ":9080")
	a.cmd.Env = append([]string{"TAILMOOR_MEMORY_LIMIT_MIB=256"}, env...)
	a.cmd.Stderr = t.Output()
	netns.Start(t, a.cmd)
	eventually(t, func() error {
		body, err := a.get("/status")
		if err != nil {
			return err
		}
		var status envelope.Status
		if err := json.Unmarshal(body, &status); err != nil || !status.Ready {
			return fmt.Errorf("the agent's status is %s", body)
		}
		a.addresses = status.Node.Addresses
		return nil
	})
	return a
}

// get fetches /status or /metrics.
func (a *agent) get(path string) ([]byte, error) {
	client := http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + a.address + ":9080" + path)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

// peakMiB is the most memory that the process has had resident.
func (a *agent) peakMiB() int {
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", a.cmd.Process.Pid)))
	return must(strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))) >> 10
}

// tcpIngress forwards each port to the same one on the agent's loopback.
func tcpIngress(ports ...uint16) (e envelope.Envelope) {
	for _, port := range ports {
		e.Targets = append(e.Targets, envelope.Target{
			Name: fmt.Sprint("port-", port), Mode: envelope.ModeTCP, Port: port,
			Backend: envelope.Backend{Address: fmt.Sprint("127.0.0.1:", port)},
		})
	}
	return e
}

// startRouter runs a router with one host behind it, and returns that and its address.
func (w *world) startRouter(h *host) (router *agent, site *host, address netip.Addr) {
	site = &host{Namespace: netns.New(w.t), t: w.t, address: "10.20.0.7"}
	site.link = netns.Join(w.t, h.End("10.20.0.1/24"), site.End(site.address+"/24"))
	routes := []netip.Prefix{netip.MustParsePrefix("10.20.0.0/24")}
	router = w.startAgent(h, envelope.Envelope{Gateway: &envelope.Gateway{Routes: routes}})
	return router, site, netip.MustParseAddr(site.address)
}
