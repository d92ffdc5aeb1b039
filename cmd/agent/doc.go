// Command agent runs one tailnet node as an ingress, an egress or a gateway.
// See docs/reference/agent.md, or run it with --help.
package main
