// Package stock runs Tailscale's own tailscaled, with a kernel TUN, in a namespace of
// package netns. Its TCP is the kernel's, so it shows faults that a tsnet peer shares
// with the agent and therefore hides.
//
// It is built with the test's own tags. Those leave out only features, and let it share
// the agent's compiled packages.
package stock
