//go:build linux

// Bench measures Tailmoor beside its peers, prints a table, and writes the
// figures to a JSON file. `make bench` builds and installs what it runs.
//
// It moves into a network namespace that has only loopback, so it needs root.
// See docs/reference/figures.md.
package main
