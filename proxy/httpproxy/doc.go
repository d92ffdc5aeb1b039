// Package httpproxy is a reverse proxy that terminates TLS and routes by host and path.
//
// It fails closed: without a usable certificate there is no handshake, and a backend
// that has not been verified gets no byte of a request.
package httpproxy
