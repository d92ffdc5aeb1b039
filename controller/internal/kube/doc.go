// Package kube is how the reconcilers write to Kubernetes. Every write is
// conditional on what was read, none is made when nothing would change, and
// nothing is touched that the controller does not own.
package kube
