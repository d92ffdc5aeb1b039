// Package ingress is the role that publishes backends on the node's tailnet
// addresses: HTTP targets behind one HTTPS port, and each TCP or UDP target on
// its own.
package ingress
