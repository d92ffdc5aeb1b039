// Package kube calls the Kubernetes API as a Pod's service account. It stands in
// for client-go, which would cost every agent more memory than all its calls do.
package kube
