// Package conformance is the process that runs Gateway API's own conformance suite. The suite's TCP,
// TLS and UDP tests use the kernel's sockets, so the whole process has to be on the tailnet.
//
// Package cluster builds it with the tag conformance, and starts it beside a stock tailscaled:
//
//	make conformance ARGS='-v -run HTTPRouteWeight|UDPRoute$'
package conformance
