// Package policyrecord is the record of what a Tailnet has written to its Headscale. It tells our own
// writes from those of others, and edits ours out of a live text. It is pure.
package policyrecord
