// Package socks is a SOCKS5 server (RFC 1928) with CONNECT and UDP ASSOCIATE, and no authentication.
//
// It leaves names and addresses to the dial function that it is given, and it keeps half-close,
// which Tailscale's own server does not.
package socks
