// Package translator turns the Ingresses and Services of our class into nodes. Each node is a generated
// TailnetIngress, which holds its names, and for Ingresses a [plan.Routing], which has its routes. The package
// is pure, and the controller, `controller render`, `doctor` and the demo all call it.
//
// No route admits more than its source asks for, and no mistake takes a node away. A route that can't be
// expressed fails. A source that may have been meant to keep someone out, in a way that we don't understand, has
// routes that refuse everyone. A generated ingress is planned like any other, so the same allowlists and
// arbitration apply.
package translator
