// Package router runs the lifecycle of a TailnetGateway.
//
// A network's traffic depends on its router, so this reconciler is more reluctant
// than the others. It creates each object once, adopts and replaces nothing,
// never restarts a Pod or gives a replica a second node, and deletes only what it
// can prove that it made. Every decision is based on an uncached read, and every
// write is conditional on that read.
//
// Each replica goes through that lifecycle by itself, with a StatefulSet, state,
// key and receipt of its own. The NetworkPolicy stands apart: it holds no state and
// restarts nothing, so it is applied and repaired, and is in no receipt.
//
// This package reads and writes. What it knows is in routerstate, which also decides what may be
// done next; routerupdate works out the changes to objects, and routerstatus the status.
package router
