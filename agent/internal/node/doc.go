// Package node is one tsnet node, and all of the agent that touches tsnet's unstable
// hooks or its unexported fields. private.go lists those fields, and Start fails
// if an upgrade has changed one.
//
// A flow that nothing here asked for is refused. It never reaches netstack's
// own forwarder, which would send it to the host's loopback.
//
// A flow that a peer began lasts only while the policy admits it, whichever
// role serves it.
//
// The control server is dialled only at its URL, or where that redirects to TLS
// on the same host. Config.Roots, if set, are all that verifies it.
//
// Traffic takes a bounded share of the memory limit: TCP windows grow from one
// budget, and only a few hundred packets are inside WireGuard at a time.
//
// Where gVisor's TCP falls short of Linux's, one file has the workaround and its reason:
// timewait.go, syn.go, segments.go and losses.go.
//
// Importing the package sets tsnet's process-wide switches: no log upload, no
// port mapper, and no key or control server from the environment.
package node
