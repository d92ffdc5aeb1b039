// Package translator translates an Ingress or a Service of our class into a TailnetIngress, which is called
// the generated ingress. It is pure, and the reconciler, `controller render` and the demo all call it.
//
// A generated ingress never admits more than its source asks for, and no mistake takes it away. A route that can't
// be expressed fails, and a source that may have been meant to keep someone out in a way that we don't understand
// has its generated ingress suspended. A generated ingress is planned like any other TailnetIngress, so the same
// allowlists and arbitration apply.
package translator
