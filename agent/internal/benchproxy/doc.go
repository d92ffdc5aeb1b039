// Benchproxy is an ingress's HTTP proxy, with its metrics, on a kernel socket in
// place of a tailnet. `make bench` compares it with proxies that have no tailnet.
// It is not shipped.
package main
