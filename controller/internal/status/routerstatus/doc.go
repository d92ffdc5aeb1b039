// Package routerstatus works out the status of a TailnetGateway from its plan, from what was observed,
// and from what came of the reconciler's writes. It is pure.
package routerstatus
