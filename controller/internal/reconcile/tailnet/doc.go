// Package tailnet reconciles a Tailnet. It takes turns between the session, which polls Headscale, and
// the policy's writer, so that no reading overtakes a write. It writes the status, and sees the
// deletion through.
package tailnet
