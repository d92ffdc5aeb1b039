// Package agentstatus works out the status of an ingress or an egress from its plan and from what was
// seen of its replicas. It is pure.
package agentstatus
