// Package tailnet reconciles a Tailnet. It keeps the working API key, is the
// one observer of the Tailnet's Headscale, and is the only writer of its policy
// and route approvals.
package tailnet
