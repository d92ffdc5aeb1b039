// Package consumers lets the agents of each egress watch the Pods of its consumer
// namespaces, and takes that right away again.
//
// It runs apart from the egress's own reconciler, so nothing that a tenant does to
// a Role in their namespace holds up the egress or its other consumers.
package consumers
