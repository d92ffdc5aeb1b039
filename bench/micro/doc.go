// Package micro measures the proxy beside a tuned [net/http/httputil.ReverseProxy].
//
// It has only benchmarks, and a test that keeps them working. Each proxy runs in
// a process of its own, so that its CPU time and allocations can be told from
// those of the client and the backend. See docs/reference/figures.md.
package micro
