// Package h2 is the HTTP/2 client with which the proxy reaches a backend.
//
// The protocol is spoken by [golang.org/x/net/http2]. This package chooses the
// connections and decides what is sent again, and holds that library to the
// contract of the proxy's HTTP/1.1 client: the request target is sent as it is,
// no header is added, and nothing of a request is touched once it has ended.
package h2
