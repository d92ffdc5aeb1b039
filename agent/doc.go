// Package agent runs one tailnet node as its envelope says.
//
// [Run] leases the node's state, joins, and serves the envelope's role:
// ingress, egress or gateway. It follows the envelope and the files that it
// names without dropping a connection, and never applies a part of an
// envelope. It keeps its identity across restarts, and reads a key only when the
// control server does not accept that identity.
//
// Importing the package sets tsnet's process-wide switches: no log upload, no
// port mapper, and no key or control server from the environment.
package agent
