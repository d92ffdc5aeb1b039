// Package podapi stands in for the part of the Kubernetes API that an agent watches:
// one namespace's Pods and EndpointSlices. Unlike a real server it starts at once,
// and can be made to fail.
package podapi
