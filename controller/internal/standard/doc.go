// Package standard translates an Ingress or a Service of our class into a TailnetIngress, its twin.
// It is pure, and the reconciler, `controller render` and the demo all call it.
//
// A twin never admits more than its source asks for. A host or port that can't be expressed is left
// out whole, and a source whose annotations are not all understood gets no twin. A twin is planned
// like any other TailnetIngress, so the same allowlists and arbitration apply.
package standard
