// Package plan decides what one Tailnet's objects come to: which of them are
// accepted, their names, envelopes and workloads, the hosts and the policy.
//
// [Plan] is a pure function. It changes none of its input, and the order of the
// input does not matter. The reconcilers, `controller render` and the demo all
// call it, so that there is one answer.
package plan
