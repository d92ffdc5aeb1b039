// Package poller reads the status of agents, a bounded number at a time. What
// an agent says is untrusted input, and a slow one delays nobody's reconcile.
package poller
