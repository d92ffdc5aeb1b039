// Package policywriter is the only writer of a Headscale's policy and route approvals.
//
// A render replaces the live policy only while the Tailnet is its writer, and
// after what others wrote has been saved. Otherwise access that has to end is
// edited out of the live text, by the record of what was written.
package policywriter
