// Package enroll gives an ingress or egress its pre-auth key, knows which nodes
// joined with it, and takes both away again.
//
// What was handed out is written down in a Record in the controller's
// namespace, where no tenant can change it, and before Headscale is asked. So
// a crash loses no key, and only our own nodes are ever deleted.
//
// A record knows when it has come from a backup. It then waits for its object
// and its state, where another takes their absence for a deletion.
package enroll
