// Package agent tests the agent from outside, on the embedded tailnet with real
// WireGuard: mostly in this process, and as the built program where signals,
// exit codes or the environment matter.
package agent
