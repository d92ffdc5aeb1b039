// Package kubeconfig makes the kubeconfig with which people reach the cluster's API through the tailnet. It holds
// no secret, since the agent knows each caller by their node.
package kubeconfig
