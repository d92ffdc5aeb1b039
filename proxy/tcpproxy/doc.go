// Package tcpproxy forwards TCP connections. A half-close is passed on, and a stream
// that is cut short ends in a reset, so that it never looks complete.
package tcpproxy
