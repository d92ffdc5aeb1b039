package demo

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/tailmoor/tailmoor/test/tailnet"
)

func TestTheExamples(t *testing.T) {
	t.Parallel()
	p := launch(t, "").ready()
	p.says("refused https://payroll.finance.ts.example.com/ refused by policy", "33 answered, 3 refused by policy.",
		"refused https://console.tools.ts.example.com/ 403 Forbidden",
		"ok https://wiki.tools.ts.example.com/ 200 OK: Hello from wiki.tools:8080, to demo",
		"/search 200 OK: Hello from search.tools:8080", "/feed.xml 200 OK: Hello from feed.tools:8080",
		"308 Permanent Redirect to https://wiki.tools.ts.example.com/",
		"ok gRPC to https://builds.tools", "ok udp://logs.monitoring.ts.example.com:514", "by PROXY v2 for 100.64.",
		"ok scanner-snmp, here",
		"ok tcp://ledger.audit.ts.example.com:5432", "ok tcp://203.0.113.30:22",
		"ok https://hooks.code.ts.example.com/ 404 Not Found", "/api/hooks 200 OK: Hello from forge.code:3000",
		"ok tcp://forge-ssh.code.ts.example.com:22")
	sharesOneGateway(t, p)
	contains(t, p.get("https://wiki.tools.ts.example.com/searches"), "Hello from wiki.tools:8080",
		"Tailscale-Node-Name: demo-laptop")

	contains(t, p.get("https://shop.ts.example.com/a%2Fb?c"),
		"Hello from storefront.shop-dev:8080\n", "GET /a%2Fb?c", "Host: shop.ts.example.com",
		"X-Forwarded-For: 100.64.")
	contains(t, p.get("https://API.shop-dev.ts.example.com./"), "Hello from api.shop-dev:8443, over TLS")
	contains(t, p.get("http://printer.ts.example.com/"), "the routed host 198.51.100.20:80")

	data := bytes.Repeat([]byte("0123456789abcdef"), 1<<16)
	for _, address := range []string{
		"postgres.data.ts.example.com:5432", "ingress-data-postgres:5432", "ingress-data-postgres.tailnet.test:5432",
		"203.0.113.77:80",
	} {
		if got := p.roundTrip(address, data); !bytes.Equal(got, data) {
			t.Errorf("%s: %d of %d bytes came back after a half-close", address, len(got), len(data))
		}
	}

	local := serve(t, func(net.Conn) { t.Error("the proxy used the host's network") })
	_, port, _ := net.SplitHostPort(local.String())
	for _, address := range []string{
		"payroll.finance.ts.example.com:443", "nothing.ts.example.com:443", local.String(), "localhost:" + port,
	} {
		if conn, err := p.dial(t.Context(), "tcp", address); err == nil {
			t.Errorf("%s is reachable", address)
			_ = conn.Close()
		}
	}

	for _, network := range []string{"udp", "tcp"} {
		client := dns.Client{Net: network, Timeout: patience}
		answer, _, err := client.Exchange(new(dns.Msg).SetQuestion("store.ts.example.com.", dns.TypeA), p.DNS)
		if err != nil {
			t.Fatal(network, err)
		}
		contains(t, answer.String(), "CNAME\tshop.ts.example.com.", "A\t100.64.")
	}

	printedCurlLinesWork(t, p)
	if err := p.cmd.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	p.ends(0)
}

func printedCurlLinesWork(t *testing.T, p *process) {
	t.Helper()
	if _, err := exec.LookPath("curl"); err != nil {
		t.Fatal("this test runs the curl lines that the demo prints; install curl")
	}
	ran := 0
	for line := range strings.Lines(p.output()) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "curl ") {
			shell := exec.CommandContext(t.Context(), "sh", "-c", line)
			shell.Env = []string{"PATH=" + os.Getenv("PATH")}
			answer, err := shell.CombinedOutput()
			answered := err == nil && (bytes.Contains(answer, []byte("Hello from")) ||
				bytes.Contains(answer, []byte(" 301 ")) || bytes.Contains(answer, []byte(" 308 ")) ||
				bytes.Contains(answer, []byte("Not Found")))
			refused := strings.Contains(line, "payroll") || strings.Contains(line, "console") ||
				strings.HasSuffix(line, "/admin")
			if answered == refused {
				t.Errorf("%s\n%v: %s", line, err, answer)
			}
			ran++
		}
	}
	if ran != 28 {
		t.Errorf("%d curl lines, want 28", ran)
	}
}

// No manifest can make an agent answer against the policy, so this asks about a node that is open to all.
func TestAnAnswerAgainstThePolicyIsAFailure(t *testing.T) {
	t.Parallel()
	tn := tailnet.New(t, tailnet.Options{})
	server, errServer := tn.Join(t.Context(), tailnet.PeerOptions{Hostname: "server", Tags: []string{"tag:server"}})
	client, errClient := tn.Join(t.Context(), tailnet.PeerOptions{User: user})
	if err := errors.Join(errServer, errClient); err != nil {
		t.Fatal(err)
	}
	listener, err := server.Listen("tcp", ":443")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	v := &device{peer: client}
	c := &check{denied: true, try: func(ctx context.Context) (string, error) {
		return "", v.tryInVain(ctx, netip.AddrPortFrom(server.IPv4, 443))
	}}
	if err := until(t.Context(), patience, func(ctx context.Context) error {
		c.run(ctx)
		if c.outcome != outcomeFailed {
			return errors.New(c.detail)
		}
		return nil
	}); err != nil {
		t.Fatal("an open connection counts as:", err)
	}
}
