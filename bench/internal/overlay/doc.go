//go:build linux

// Package overlay measures the shipped agent on an embedded tailnet: requests,
// bulk transfers, memory and DNS. The client, a stock tsnet node with a direct
// path, and the origins run inside the harness.
package overlay
