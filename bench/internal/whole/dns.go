//go:build linux

package whole

import (
	"bytes"
	"context"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/miekg/dns"

	"github.com/tailmoor/tailmoor/bench/internal/harness"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

const (
	zone = "example.test"
	// A round asks for each of the names this many times.
	names, passes = 10000, 3

	coreDNSFile, coreDNSHosts = "CoreDNS-file", "CoreDNS-hosts"
)

func record(i int) (string, netip.Addr) {
	return fmt.Sprintf("app-%05d.%s.", i, zone), netip.AddrFrom4([4]byte{100, 64, byte(i >> 8), byte(i)})
}

func (w *world) writeZone() {
	var hosts, file, asked bytes.Buffer
	fmt.Fprintf(&file, "%[1]s. 30 IN SOA ns.%[1]s. hostmaster.%[1]s. 1 7200 1800 86400 30\n", zone)
	for i := range names {
		name, addr := record(i)
		fmt.Fprintln(&hosts, addr, strings.TrimSuffix(name, "."))
		fmt.Fprintln(&file, name, "30 IN A", addr)
		// A step that is prime to the count takes each name once, out of order.
		name, _ = record(i * 7919 % names)
		fmt.Fprintln(&asked, name, "A")
	}
	w.WriteFile("hosts", hosts.Bytes())
	w.WriteFile("file", file.Bytes())
	w.WriteFile("queries", asked.Bytes())
}

// DNS has the figure of a router's DNS server.
var DNS = harness.Suite{
	Name: "DNS", Rounds: 5, Run: queries,
	Figures: []harness.Figure{{Name: "dns", AtMost: 0.67, About: "A query for one of 10,000 names, over CoreDNS"}},
}

func queries(b *harness.Bench) {
	w := newWorld(b, tailnet.Options{})
	w.writeZone()
	var contenders []harness.Contender
	for _, name := range []string{coreDNSFile, harness.Ours, coreDNSHosts} {
		p, h := w.startNameServer(name)
		harness.Check(p.Await(w.ctx, func(ctx context.Context) error { return checkAnswers(ctx, h.address+":53") }))
		contenders = append(contenders, harness.Contender{
			Name: name, Processes: []*harness.Process{p},
			Work: func(ctx context.Context) (float64, error) { return names * passes, w.dnsperf(ctx, h.address) },
		})
	}
	results := w.Compare("`dns`", "query", contenders...)
	w.Record("dns", results[harness.Ours].CPU.Over(results.Cheapest(coreDNSFile, coreDNSHosts)))
}

// startNameServer listens on every address, as in a Pod.
func (w *world) startNameServer(name string) (*harness.Process, *host) {
	plugin, theirs := strings.CutPrefix(name, "CoreDNS-")
	if !theirs {
		a := w.startAgent(builtAgent, "router", envelope.Envelope{Gateway: &envelope.Gateway{
			DNS: &envelope.DNS{Zone: zone, Listen: ":53", HostsFile: "hosts"},
		}})
		return a.Process, a.host
	}
	h := w.newHost(name)
	// Each plugin reads the file that is named after it.
	config := w.WriteFile(name, fmt.Appendf(nil, "%s:53 {\n\t%s %[2]s\n}\n", zone, plugin))
	return w.Start(harness.Command{
		Program: "coredns", Args: []string{"-conf", config}, Host: h.Namespace, Measured: true,
	}), h
}

// checkAnswers compares the address of every name, which dnsperf cannot.
func checkAnswers(ctx context.Context, address string) error {
	client := new(dns.Client)
	conn, err := client.DialContext(ctx, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	for i := range names {
		name, addr := record(i)
		reply, _, err := client.ExchangeWithConnContext(ctx, new(dns.Msg).SetQuestion(name, dns.TypeA), conn)
		if err != nil {
			return err
		}
		if len(reply.Answer) != 1 || dns.Field(reply.Answer[0], 1) != addr.String() {
			return fmt.Errorf("a wrong answer:\n%v", reply)
		}
	}
	return nil
}

// dnsperf runs a round, in which every query must get NOERROR.
func (w *world) dnsperf(ctx context.Context, address string) error {
	out, err := w.Output(ctx, harness.Command{Program: "dnsperf", Args: []string{
		"-s", address, "-d", "queries", "-n", strconv.Itoa(passes), "-c", "8", "-q", "64",
	}})
	if err == nil && !strings.Contains(out, fmt.Sprintf("NOERROR %d (100.00%%)", names*passes)) {
		err = fmt.Errorf("not every query was answered:\n%s", out)
	}
	return err
}
