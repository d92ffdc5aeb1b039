// Package gateway runs the lifecycle of a TailnetGateway.
//
// A site's traffic depends on its router, so this reconciler is more reluctant
// than the others. It creates each object once, adopts and replaces nothing,
// never restarts the Pod or registers a second node, and deletes only what it
// can prove that it made. Every decision rests on an uncached read, and every
// write is conditional on that read.
package gateway
