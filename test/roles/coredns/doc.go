// Package coredns compares the gateway's DNS server with CoreDNS's file plugin,
// on generated zones and queries. It needs the build tag e2e, root, and coredns
// on the PATH.
package coredns
