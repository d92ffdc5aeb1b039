// Package netns tests the built agent across a real link between two network
// namespaces. It needs root, and the build tag e2e.
package netns
