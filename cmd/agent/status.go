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

func printStatus(out io.Writer, s envelope.Status) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(label string, parts ...string) {
		var kept []string
		for _, part := range parts {
			if part != "" {
				kept = append(kept, part)
			}
		}
		if len(kept) > 0 {
			fmt.Fprintf(w, "%s:\t%s\n", label, strings.Join(kept, ", "))
		}
	}
	row("Agent", s.Agent, "started "+s.StartedAt.Format(time.RFC3339))
	row("Ready", choose(s.Ready, "yes", "no"), s.NotReady)
	row("Envelope", describeFile(&s.Envelope))
	row("Node", string(s.Node.State), s.Node.Message, s.Node.Name, choose(s.Node.ID != "", "id "+s.Node.ID, ""))
	row("Addresses", list(s.Node.Addresses))
	row("Control", choose(s.Node.ControlConnected, "connected", "not connected"), s.Node.ControlError)
	row("WireGuard", choose(s.Node.Port == 0, "", fmt.Sprintf("UDP port %d", s.Node.Port)))
	if s.Node.State == envelope.NodeRunning {
		row("Active peers", fmt.Sprintf("%d direct", s.Peers.Direct), fmt.Sprintf("%d relayed", s.Peers.Relayed))
	}
	if cert := s.Certificate; cert != nil {
		row("Certificate", describeFile(&cert.FileStatus), strings.Join(cert.DNSNames, " "),
			choose(cert.NotAfter.IsZero(), "", "expires "+cert.NotAfter.Format(time.RFC3339)))
	}
	for _, t := range s.Targets {
		row(
			"Target "+t.Name,
			string(t.Probe),
			t.Message,
			choose(t.AdmitsNobody, "admits nobody", ""),
			choose(
				t.Resolved.IsValid(),
				"at "+t.Resolved.String(),
				"",
			),
			choose(t.Route.IsValid(), "via "+t.Route.String(), ""),
		)
		row("  CA bundle", describeFile(t.CABundle))
		for _, route := range t.Routes {
			row("  Route "+strconv.Quote(route.Name), string(route.Probe), route.Message)
			row("    CA bundle", describeFile(route.CABundle))
		}
	}
	if c := s.Consumers; c != nil {
		row("Consumers", fmt.Sprintf("%d addresses", c.Addresses), fmt.Sprintf("%d namespaces unwatched", c.Unwatched))
		for _, name := range slices.Sorted(maps.Keys(c.Errors)) {
			row("  Namespace "+name, c.Errors[name])
		}
		for _, refusal := range c.Refusals {
			row("  Refused "+refusal.Address.String(), refusal.Time.Format(time.RFC3339), refusal.Message)
		}
	}
	if g := s.Gateway; g != nil {
		row("Routes", list(g.Routes))
		row("Ping", g.EchoError)
		row(
			"DNS",
			choose(g.DNSServing, "serving", "not serving"),
			choose(g.DNSGranted, "granted to peers", "granted to no peer"),
		)
		row("Split DNS", list(g.SplitDNS))
		row("Hosts", describeFile(g.Hosts))
		row("Local hosts", describeFile(g.LocalHosts))
	}
	return w.Flush()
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
