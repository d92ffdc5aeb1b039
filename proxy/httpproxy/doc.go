// Package httpproxy is a reverse proxy that terminates TLS and serves the http and
// https routes of an envelope.
//
// It fails closed: without a usable certificate there is no handshake, and a backend
// that has not been verified gets no byte of a request.
package httpproxy
