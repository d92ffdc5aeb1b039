// Package upstream holds what the proxy's HTTP/1.1 and HTTP/2 clients have in
// common: how a backend is reached and verified, and when a request may be sent
// again.
package upstream
