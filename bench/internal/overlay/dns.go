//go:build linux

package overlay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/miekg/dns"

	"github.com/tailmoor/tailmoor/bench/internal/harness"
	"github.com/tailmoor/tailmoor/envelope"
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

func (s *stage) writeZone() error {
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
	_, hostsErr := s.WriteFile("hosts", hosts.Bytes())
	_, fileErr := s.WriteFile("file", file.Bytes())
	_, askedErr := s.WriteFile("queries", asked.Bytes())
	return errors.Join(hostsErr, fileErr, askedErr)
}

func queries(ctx context.Context, s *stage) error {
	if err := s.writeZone(); err != nil {
		return err
	}
	var contenders []harness.Contender
	for _, name := range []string{coreDNSFile, tailmoor, coreDNSHosts} {
		address, err := harness.FreeAddress()
		if err != nil {
			return err
		}
		_, port, _ := net.SplitHostPort(address) // It is well formed.
		p, err := s.startNameServer(ctx, name, port)
		if err != nil {
			return err
		}
		if err := p.Await(ctx, func(ctx context.Context) error { return checkAnswers(ctx, address) }); err != nil {
			return err
		}
		contenders = append(
			contenders,
			harness.Contender{
				Name:      name,
				Processes: []*harness.Process{p},
				Work: func(ctx context.Context) (float64, error) {
					return names * passes, s.dnsperf(ctx, port)
				},
			},
		)
	}
	results, err := s.Compare(ctx, "DNS over UDP, 10,000 names", "query", contenders...)
	if err != nil {
		return err
	}
	s.Record("dns_queries", results.Cheapest(coreDNSFile, coreDNSHosts).Over(results[tailmoor].CPU))
	return nil
}

// startNameServer listens on every address, as in a Pod.
func (s *stage) startNameServer(ctx context.Context, name, port string) (*harness.Process, error) {
	plugin, theirs := strings.CutPrefix(name, "CoreDNS-")
	if !theirs {
		n, err := s.startAgent(ctx, "gateway", envelope.Envelope{Gateway: &envelope.Gateway{
			DNS: &envelope.DNS{Zone: zone, Listen: ":" + port, HostsFile: "hosts"},
		}})
		return n.Process, err
	}
	// Each plugin reads the file that is named after it.
	config, err := s.WriteFile(name, fmt.Appendf(nil, "%s:%s {\n\t%s %[3]s\n}\n", zone, port, plugin))
	if err != nil {
		return nil, err
	}
	return s.Start(harness.Command{Program: "coredns", Args: []string{"-conf", config}, Measured: true})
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
func (s *stage) dnsperf(ctx context.Context, port string) error {
	out, err := s.Output(ctx, harness.Command{Program: "dnsperf", Args: []string{
		"-s", "127.0.0.1", "-p", port, "-d", "queries", "-n", strconv.Itoa(passes), "-c", "8", "-q", "64",
	}})
	if err == nil && !strings.Contains(out, fmt.Sprintf("NOERROR %d (100.00%%)", names*passes)) {
		err = fmt.Errorf("not every query was answered:\n%s", out)
	}
	return err
}
