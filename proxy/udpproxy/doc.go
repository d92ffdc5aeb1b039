// Package udpproxy forwards UDP datagrams. Each flow has its own socket to the backend,
// and the number of flows and the bytes that they queue are bounded.
package udpproxy
