// Package dnsrelay offers a DNS server that is out of the host's reach on a loopback port, over UDP
// and TCP. It passes bytes on without reading them, so clients see just what that server says.
package dnsrelay
