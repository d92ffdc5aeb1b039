//go:build linux

package whole

import (
	"bytes"
	"context"
	"crypto/rand"
	"embed"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"text/template"
	"time"

	"github.com/tailmoor/tailmoor/bench/internal/harness"
	"github.com/tailmoor/tailmoor/test/netns"
	"github.com/tailmoor/tailmoor/test/pki"
	"github.com/tailmoor/tailmoor/test/stock"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

const (
	hubAddress = "192.168.0.1"
	// routedAddress is the hub's too. Clients reach it through the router.
	routedAddress = "10.20.0.1"
	user          = "demo"
	tag           = "tag:agent"
	policy        = `{
		"tagOwners": {"` + tag + `": []},
		"autoApprovers": {"routes": {"` + routedAddress + `/32": ["` + tag + `"]}},
		"grants": [{"src": ["*"], "dst": ["*"], "ip": ["*"]}]}`

	// webName is the host of every request.
	webName = "web.test"
)

// endpoints are further addresses of the hub, over which every proxy balances.
var endpoints = []string{"192.168.0.11", "192.168.0.12"}

// The contenders beside [harness.Ours].
const (
	nginx   = "nginx"
	haproxy = "HAProxy"
	dnat    = "DNAT"
)

//go:embed conf
var confFiles embed.FS

var conf = template.Must(template.ParseFS(confFiles, "conf/*"))

// bodies are the origins' files, by name.
var bodies = func() map[string][]byte {
	all := map[string][]byte{"small": random(1 << 10), "large": random(1 << 20), "bulk": random(64 << 20)}
	for i := range mixedBodies {
		all[mixedBody(i)] = random(100 + i*i)
	}
	return all
}()

// mixedBodies is how many there are of different sizes, from 100 bytes to 10 KB.
const mixedBodies = 100

func mixedBody(i int) string { return fmt.Sprint("mixed-", i) }

func random(size int) []byte {
	content := make([]byte, size)
	rand.Read(content)
	return content
}

// world is the network, with a tailnet on it.
type world struct {
	*harness.Bench
	ctx   context.Context
	net   *tailnet.Tailnet
	hub   *netns.Namespace
	hosts int
	ca    *pki.CA
	leaf  pki.Leaf

	client *client
	// peer is the host of the kernel path, and tailscaled its daemon.
	peer       *host
	tailscaled *harness.Process
	// proxies are those that run on peer, by name.
	proxies map[string]*harness.Process
}

// host is a namespace that is linked to the hub.
type host struct {
	*netns.Namespace
	// name is that of its node on the tailnet.
	name string
	// address is its own on that link.
	address string
}

// client is a host whose kernel reaches the tailnet through tailscaled.
type client struct {
	*host
	*stock.Node
	relayed bool
}

// newWorld returns a tailnet without nodes.
func newWorld(b *harness.Bench, options tailnet.Options) *world {
	w := &world{Bench: b, ctx: b.TB.Context(), hub: netns.Self(b.TB), ca: pki.NewCA("bench")}
	for _, address := range append([]string{hubAddress, routedAddress}, endpoints...) {
		w.hub.IP(b.TB, "address", "replace", address+"/32", "dev", "lo")
	}
	w.hub.Sysctl(b.TB, "net.ipv4.ip_forward", "1")
	options.Addr = netip.MustParseAddr(hubAddress)
	options.Policy = policy
	w.net = tailnet.New(b.TB, options)
	harness.Check(os.Symlink(b.Path("tailscaled"), filepath.Join(b.Dir, "tailscaled")))
	harness.Check(stock.SetDir(b.Dir))

	w.leaf = w.ca.Issue(webName)
	w.WriteFile("ca.pem", w.ca.PEM())
	w.WriteFile("pair.pem", slices.Concat(w.leaf.CertPEM, w.leaf.KeyPEM))
	w.WriteFile("tls.crt", w.leaf.CertPEM)
	w.WriteFile("tls.key", w.leaf.KeyPEM)
	for name, body := range bodies {
		w.WriteFile(name, body)
	}
	return w
}

// populate starts the origins, the client and the kernel path.
func (w *world) populate() *world {
	w.startOrigins(w.hub, "hub")
	w.client = w.startClient("client", false)
	w.startKernelPath()
	return w
}

func (w *world) newHost(name string) *host {
	w.hosts++
	network := fmt.Sprintf("192.168.%d.", w.hosts)
	h := &host{Namespace: netns.New(w.TB), name: name, address: network + "2"}
	netns.Join(w.TB, w.hub.End(network+"1/24"), h.End(h.address+"/24"))
	h.IP(w.TB, "route", "add", "default", "via", network+"1")
	// CUBIC is Linux's default, whatever this machine's is.
	w.hub.IP(w.TB, "route", "add", h.address, "via", network+"1", "congctl", "cubic")
	return h
}

func (w *world) startClient(name string, relayed bool) *client {
	h := w.newHost(name)
	if relayed {
		w.nft(h, "relayed.nft")
	}
	return &client{host: h, Node: stock.Start(w.TB, w.net, h.Namespace, user, name), relayed: relayed}
}

// reach returns the tailnet address of h, once c has the path to it that it is meant to have.
func (w *world) reach(c *client, h *host) netip.Addr {
	address := c.Peer(w.TB, h.name).TailscaleIPs[0]
	if !c.relayed {
		c.AwaitDirect(w.TB, address)
	}
	c.useCubic(w, address)
	return address
}

func (c *client) useCubic(w *world, to netip.Addr) {
	// Tailscale's routes are in table 52.
	c.IP(w.TB, "route", "replace", to.String(), "dev", stock.Interface, "table", "52", "congctl", "cubic")
}

func (w *world) startKernelPath() {
	w.peer = w.newHost("peer")
	w.tailscaled = w.Adopt("tailscaled", stock.Start(w.TB, w.net, w.peer.Namespace, user, w.peer.name).PID)
	w.peer.Sysctl(w.TB, "net.ipv4.ip_forward", "1")
	w.nft(w.peer, "dnat.nft")
	w.proxies = map[string]*harness.Process{
		nginx: w.startNginx(w.peer.Namespace, "nginx.conf", "proxy", true),
		haproxy: w.Start(harness.Command{
			Program: "haproxy", Args: []string{"-f", w.render("haproxy.cfg", haproxy)},
			Host: w.peer.Namespace, Measured: true,
		}),
	}
	w.awaitPort(w.proxies[nginx], w.peer.Namespace, webPort+nginxOffset)
	w.awaitPort(w.proxies[haproxy], w.peer.Namespace, webPort)
}

func (w *world) startNginx(on *netns.Namespace, file, name string, measured bool) *harness.Process {
	return w.Start(harness.Command{
		Program: "nginx", Args: []string{"-e", "stderr", "-p", w.Dir, "-c", w.render(file, name)},
		Host: on, Measured: measured,
	})
}

func (w *world) awaitPort(p *harness.Process, on *netns.Namespace, port uint16) {
	harness.Check(p.Await(w.ctx, func(ctx context.Context) error {
		conn, err := on.Dial(ctx, "tcp", fmt.Sprint("127.0.0.1:", port))
		if err != nil {
			return err
		}
		return conn.Close()
	}))
}

func (w *world) nft(h *host, file string) {
	harness.Must(w.Output(w.ctx, harness.Command{
		Program: "nft", Args: []string{"-f", w.render(file, h.name)}, Host: h.Namespace,
	}))
}

// render writes a file of conf for the program of that name, and returns its path.
func (w *world) render(file, name string) string {
	setting := struct {
		Name, Dir, Hub string
		Endpoints      []string
		Client         netip.Addr
		Regexes        []string
	}{Name: name, Dir: w.Dir, Hub: hubAddress, Endpoints: endpoints, Regexes: regexes()}
	if w.client != nil {
		setting.Client = w.client.Addresses[0]
	}
	var text bytes.Buffer
	harness.Check(conf.ExecuteTemplate(&text, file, setting))
	return w.WriteFile(name+"-"+file, text.Bytes())
}

func (w *world) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-w.ctx.Done():
		harness.Check(w.ctx.Err())
	}
}
