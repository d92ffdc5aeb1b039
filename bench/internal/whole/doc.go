//go:build linux

// Package whole measures the agent on the whole path from a stock client, beside what a user would run
// instead: tailscaled with a kernel TUN, and nginx, HAProxy or DNAT behind it.
//
//	client (tailscaled; the load) ── hub (Headscale, relay, origins) ─┬─ each agent
//	                                                                  └─ peer (tailscaled; nginx, HAProxy, DNAT)
//
// Each is a network namespace, and none has a way out of the machine.
package whole
