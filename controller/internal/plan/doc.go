// Package plan decides what one Tailnet's objects come to: which of them are
// accepted, their names, envelopes and workloads, the hosts and the policy.
//
// [Plan] is a pure function. It changes none of its input, and the order of the
// input does not matter. What a cluster does, what `controller render` prints
// and what the demo runs all come from it.
package plan
