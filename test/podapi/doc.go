// Package podapi stands in for the part of the Kubernetes API that an egress uses:
// lists and watches of one namespace's Pods. Unlike a real server it starts at once,
// and can be made to fail.
package podapi
