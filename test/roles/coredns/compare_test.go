//go:build e2e

package coredns

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	"go.uber.org/goleak"

	"github.com/tailmoor/tailmoor/dnsserver"
	"github.com/tailmoor/tailmoor/test/netns"
)

const (
	zoneCount, queriesPerZone = 100, 100
	theirs, ours              = "127.0.0.1:5301", "127.0.0.1:5302"
)

func TestMain(m *testing.M) {
	netns.Enter()
	goleak.VerifyTestMain(m)
}

// outcome is what is compared of a reply. Left out are the SOA's serial, the
// order and letter case of records, and the NS records that CoreDNS adds to a
// positive answer, which RFC 2181 leaves to the server.
type outcome struct {
	rcode         string
	authoritative bool
	answer        string
	soa           bool
}

func outcomeOf(reply *dns.Msg) outcome {
	var records []string
	for _, record := range reply.Answer {
		if soa, ok := record.(*dns.SOA); ok {
			soa.Serial = 0
		}
		records = append(records, strings.ToLower(record.String()))
	}
	slices.Sort(records)
	return outcome{
		rcode: dns.RcodeToString[reply.Rcode], authoritative: reply.Authoritative, answer: strings.Join(records, "; "),
		soa: slices.ContainsFunc(reply.Ns, func(record dns.RR) bool { return record.Header().Rrtype == dns.TypeSOA }),
	}
}

func TestSameAnswersAsTheFilePluginOrAStatedReason(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var zones []*zone
	for i := range zoneCount {
		zones = append(zones, generate(r, fmt.Sprintf("z%d.test", i)))
	}
	startCoreDNS(t, zones)
	server := startOurs(t)
	tally := map[string]int{}
	unexplained := 0
	for _, z := range zones {
		hosts, err := dnsserver.ParseHosts([]byte(z.hosts), 0)
		check(t, err)
		check(t, server.Update(dnsserver.Source{Config: z.config, Hosts: hosts}))
		for range queriesPerZone {
			query := z.randomQuery(r)
			q := query.Question[0]
			d := difference{
				zone:   z,
				name:   strings.ToLower(q.Name),
				qtype:  q.Qtype,
				ours:   ask(t, ours, query),
				theirs: ask(t, theirs, query),
			}
			reason := d.explain()
			tally[reason]++
			if reason == "" {
				t.Errorf("%s\n    ours: %+v\n CoreDNS: %+v\nin\n%s", q.String(), d.ours, d.theirs, z.file)
				unexplained++
				if unexplained == 3 {
					t.FailNow()
				}
			}
		}
	}
	for reason, count := range tally {
		t.Logf("%5d  %s", count, reason)
	}
	if tally[same] < zoneCount*queriesPerZone/2 {
		t.Errorf("only %d answers are the same, so the reasons explain too much", tally[same])
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func ask(t *testing.T, server string, query *dns.Msg) outcome {
	t.Helper()
	reply, _, err := (&dns.Client{Timeout: 30 * time.Second}).Exchange(query, server)
	check(t, err)
	return outcomeOf(reply)
}

func startOurs(t *testing.T) *dnsserver.Server {
	conn, err := net.ListenPacket("udp", ours)
	check(t, err)
	server := dnsserver.New(dnsserver.Options{})
	done := make(chan error)
	go func() { done <- server.ServePacket(t.Context(), conn, dnsserver.Peers) }()
	t.Cleanup(func() { check(t, <-done) })
	return server
}

func startCoreDNS(t *testing.T, zones []*zone) {
	if _, err := exec.LookPath("coredns"); err != nil {
		t.Fatal("coredns is not on the PATH; make e2e fetches it")
	}
	dir := t.TempDir()
	_, port, _ := net.SplitHostPort(theirs)
	var corefile strings.Builder
	for _, z := range zones {
		path := filepath.Join(dir, z.config.Zone)
		check(t, os.WriteFile(path, []byte(z.file), 0o600))
		fmt.Fprintf(&corefile, "%s:%s {\n bind 127.0.0.1\n file %s\n}\n", z.config.Zone, port, path)
	}
	check(t, os.WriteFile(filepath.Join(dir, "Corefile"), []byte(corefile.String()), 0o600))
	cmd := netns.Self(t).Command("coredns", "-quiet", "-conf", filepath.Join(dir, "Corefile"))
	cmd.Stderr = os.Stderr
	netns.Start(t, cmd)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		_, err := dns.Exchange(new(dns.Msg).SetQuestion(zones[0].apex(), dns.TypeSOA), theirs)
		if err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("CoreDNS does not answer: %v", err)
		}
	}
}
