// Package gatewayapi turns Gateway API's objects into the routes of a node, and works out their statuses. It is
// pure. Package translator decides which Gateways are ours, and gives each its node.
//
// A mistake costs only the listener, rule or backend that has it. Nothing that a tenant writes can make the
// node's envelope invalid or too large, or take the requests for a name that another namespace holds.
package gatewayapi
