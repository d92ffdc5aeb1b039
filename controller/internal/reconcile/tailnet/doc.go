// Package tailnet reconciles a Tailnet. It keeps the working API key, is the
// one observer of the Tailnet's Headscale, and is the only writer of its policy
// and route approvals.
//
// A render replaces the live policy only while the Tailnet is its writer, and
// after what others wrote has been saved. Otherwise access that has to end is
// edited out of the live text, by the record of what was written.
package tailnet
