package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
)

const statusUsage = `Usage: agent status [--status-address HOST:PORT] [-o json]

Shows the state of a running agent. Exits 0 only if it is ready.
`

func (c command) status(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("agent status", flag.ContinueOnError)
	address := flags.String("status-address", "127.0.0.1:"+strconv.Itoa(envelope.StatusPort), "the agent's `HOST:PORT`")
	format := flags.String("o", "text", "`FORMAT`: text or json")
	if err := c.parse(flags, args, statusUsage); err != nil {
		return err
	}
	if *format != "text" && *format != "json" {
		return usageError{fmt.Errorf("-o %q is neither text nor json", *format)}
	}
	if _, _, err := net.SplitHostPort(*address); err != nil {
		return usageError{fmt.Errorf("--status-address: %w", err)}
	}
	body, err := fetchStatus(ctx, *address)
	if err != nil {
		return fmt.Errorf("no agent answers at %s: %w", *address, err)
	}
	var status envelope.Status
	if json.Unmarshal(body, &status) != nil || status.Node.State == "" {
		return fmt.Errorf("what answers at %s is not an agent", *address)
	}
	if *format == "json" {
		// As it came: a newer agent may report more.
		encoder := json.NewEncoder(c.stdout)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(json.RawMessage(body))
	} else {
		err = printStatus(c.stdout, status)
	}
	if err == nil && !status.Ready {
		return fmt.Errorf("not ready: %s", status.NotReady)
	}
	return err
}

func fetchStatus(ctx context.Context, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/status", nil)
	if err != nil {
		return nil, err
	}
	// A transport of its own, which no HTTP_PROXY diverts.
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(io.LimitReader(response.Body, 4<<20))
}

// rows prints a status, a line for each label that has something to say.
type rows struct{ *tabwriter.Writer }

func (r rows) add(label string, parts ...string) {
	if kept := slices.DeleteFunc(parts, func(part string) bool { return part == "" }); len(kept) > 0 {
		fmt.Fprintf(r, "%s:\t%s\n", label, strings.Join(kept, ", "))
	}
}

func printStatus(out io.Writer, s envelope.Status) error {
	r := rows{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
	r.add("Agent", s.Agent, "started "+s.StartedAt.Format(time.RFC3339))
	r.add("Ready", choose(s.Ready, "yes", "no"), s.NotReady)
	r.add("Envelope", describeFile(&s.Envelope))
	r.add("Node", string(s.Node.State), s.Node.Message, s.Node.Name, choose(s.Node.ID != "", "id "+s.Node.ID, ""))
	r.add("Addresses", list(s.Node.Addresses))
	r.add("Control", choose(s.Node.ControlConnected, "connected", "not connected"), s.Node.ControlError)
	r.add("WireGuard", choose(s.Node.Port == 0, "", fmt.Sprintf("UDP port %d", s.Node.Port)))
	if s.Node.State == envelope.NodeRunning {
		r.add("Active peers", fmt.Sprintf("%d direct", s.Peers.Direct), fmt.Sprintf("%d relayed", s.Peers.Relayed))
	}
	if s.Certificate != nil {
		r.certificate("Certificate", *s.Certificate)
	}
	for _, certificate := range s.Certificates {
		r.certificate("Certificate "+certificate.Name, certificate)
	}
	for _, target := range s.Targets {
		r.target(target)
	}
	for _, backend := range s.Backends {
		r.backend(backend)
	}
	r.add("Not shown", choose(s.Omitted > 0, fmt.Sprintf("%d backends and certificates", s.Omitted), ""))
	if s.Consumers != nil {
		r.consumers(s.Consumers)
	}
	if s.Gateway != nil {
		r.gateway(s.Gateway)
	}
	return r.Flush()
}

func (r rows) certificate(label string, c envelope.CertificateStatus) {
	expiry := choose(c.NotAfter.IsZero(), "", "expires "+c.NotAfter.Format(time.RFC3339))
	r.add(label, describeFile(&c.FileStatus), strings.Join(c.DNSNames, " "), expiry)
}

func (r rows) target(t envelope.TargetStatus) {
	resolved := choose(t.Resolved.IsValid(), "at "+t.Resolved.String(), "")
	via := choose(t.Route.IsValid(), "via "+t.Route.String(), "")
	r.add("Target "+t.Name, string(t.Probe), t.Message, choose(t.AdmitsNobody, "admits nobody", ""), resolved, via)
	r.add("  CA bundle", describeFile(t.CABundle))
	for _, route := range t.Routes {
		r.add("  Route "+strconv.Quote(route.Name), string(route.Probe), route.Message)
		r.add("    CA bundle", describeFile(route.CABundle))
	}
}

func (r rows) backend(b envelope.BackendStatus) {
	r.add("Backend "+b.Name, string(b.Probe), b.Message)
	r.add("  CA bundle", describeFile(b.CABundle))
	if s := b.Service; s != nil {
		following := choose(s.Following, "following the slices", "not following the slices")
		r.add("  Endpoints", fmt.Sprintf("%d ready", s.Ready), following, s.Error)
	}
}

func (r rows) consumers(c *envelope.ConsumerStatus) {
	r.add("Consumers", fmt.Sprintf("%d addresses", c.Addresses), fmt.Sprintf("%d namespaces unwatched", c.Unwatched))
	for _, name := range slices.Sorted(maps.Keys(c.Errors)) {
		r.add("  Namespace "+name, c.Errors[name])
	}
	for _, refusal := range c.Refusals {
		r.add("  Refused "+refusal.Address.String(), refusal.Time.Format(time.RFC3339), refusal.Message)
	}
}

func (r rows) gateway(g *envelope.GatewayStatus) {
	r.add("Routes", list(g.Routes))
	r.add("Ping", g.EchoError)
	granted := choose(g.DNSGranted, "granted to peers", "granted to no peer")
	r.add("DNS", choose(g.DNSServing, "serving", "not serving"), granted)
	r.add("Split DNS", list(g.SplitDNS))
	r.add("Hosts", describeFile(g.Hosts))
	r.add("Local hosts", describeFile(g.LocalHosts))
}

func describeFile(f *envelope.FileStatus) string {
	if f == nil {
		return ""
	}
	const shortDigest = len("sha256:") + 12
	inUse := choose(f.Digest == "", "none in use", f.Digest[:min(len(f.Digest), shortDigest)])
	inUse += choose(f.Skipped == "", "", " (skipped: "+f.Skipped+")")
	return inUse + choose(f.Error == "", "", " (the file is refused: "+f.Error+")")
}

func list[T fmt.Stringer](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.String()
	}
	return strings.Join(texts, " ")
}

func choose(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}
