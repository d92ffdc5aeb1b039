// Command agent runs one tailnet node as an ingress, an egress or a gateway.
// See docs/guides/standalone-agent.md, or run it with --help.
package main
