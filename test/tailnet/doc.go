// Package tailnet runs a whole tailnet inside one process, for tests and the
// demo: a control server with Headscale's REST API, a DERP relay, STUN, and real
// WireGuard peers. No packet leaves the machine.
//
// The control server is an in-memory stand-in, or the real Headscale that the
// environment variable HEADSCALE_BIN names. Both sit behind one front that can
// log, fail and stall REST calls, so a test cannot tell which it has.
package tailnet
