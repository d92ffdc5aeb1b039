// Package objects gathers the input of a Tailnet's plan from Kubernetes and the snapshot of its Headscale.
package objects
