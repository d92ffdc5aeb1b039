// Package h1 is the HTTP/1.1 client with which the proxy reaches a backend.
//
// It exists because [net/http.Transport] is made for programs that write their
// own requests. That one re-encodes the request target, adds headers, resends
// some POSTs, may lose an answer that comes before the upload ends, and may
// still be reading a request's body after the response is closed. A [Transport]
// does none of this. Responses are still parsed by net/http, which gets a second
// try at a head that it refuses: see normalizeHead.
//
// A request without a body runs wholly on its caller's goroutine, and an idle
// connection has no goroutine at all.
package h1
