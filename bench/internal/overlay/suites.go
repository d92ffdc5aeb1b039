//go:build linux

package overlay

import "github.com/tailmoor/tailmoor/bench/internal/harness"

// Requests has the figures of an HTTPS ingress.
var Requests = harness.Suite{
	Name: "Requests", Rounds: 9, Run: staged(requests),
	Figures: []harness.Figure{
		{
			Name:    "tailnet_requests",
			AtLeast: 1.3,
			About:   "1 KiB requests per CPU-second through the tailnet, over tailscaled with serve",
		},
		{Name: "idle_rss_mib", AtMost: 35, About: "Resident memory of an idle ingress agent"},
	},
}

// Bulk has the figures of L4 transfers.
var Bulk = harness.Suite{
	Name: "Bulk", Rounds: 5, Run: staged(bulk),
	Figures: []harness.Figure{
		{
			Name:    "tailnet_bulk",
			AtLeast: 0.85,
			About:   "L4 throughput over stock tsnet, in the worst of the roles, directions and 1 or 16 streams",
		},
		{Name: "bulk_rss_mib", AtMost: 128, About: "The highest peak of resident memory in those"},
		{Name: "stock_rss_mib", About: "The same for stock tsnet"},
	},
}

// LongLink shows what a window allows.
var LongLink = harness.Suite{
	Name: "Long link", Rounds: 1, Run: staged(longLink),
	Figures: []harness.Figure{
		{
			Name:  "tailnet_bulk_40ms",
			About: "One stream's throughput with a round trip of 40 ms, over stock tsnet, in the worse direction",
		},
	},
}

// DNS has the figure of a gateway's DNS server.
var DNS = harness.Suite{
	Name: "DNS", Rounds: 9, Run: staged(queries),
	Figures: []harness.Figure{
		{
			Name:    "dns_queries",
			AtLeast: 1.5,
			About:   "Queries per CPU-second for 10,000 names, over the better of CoreDNS's file and hosts",
		},
	},
}
