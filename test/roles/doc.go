// Package roles tests the agent's egress and gateway roles on the embedded
// tailnet, with real WireGuard and no root. Routed addresses lead to loopback
// servers through the agent's dial option.
//
// Under the build tag e2e, the folder netns runs the shipped binary against real
// hosts and a tailscaled client, and coredns compares DNS answers with CoreDNS's.
package roles
