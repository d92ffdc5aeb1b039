// Package transport tests the built agent as a user's laptop sees it: from a stock
// tailscaled with a kernel TUN, over a path that loses, delays and reorders packets or
// has a small MTU. The control is a kernel server on a stock peer. It needs root, and
// the build tag e2e.
//
//	laptop (tailscaled) ── wire ── hub (the tailnet) ─┬─ pod (the agent; backends on its loopback)
//	                                                  └─ control (tailscaled)
//
// The tests check outcomes and counts, with larger loads if SOAK is full. The benchmarks
// report times, as ratios from one run.
package transport
