// Package apiserver starts a real kube-apiserver and etcd for tests.
//
// Both come from the folder in KUBEBUILDER_ASSETS and listen on loopback alone. No kubeconfig is
// read, so an existing cluster is never touched. RBAC and OwnerReferencesPermissionEnforcement are
// on. Nothing else of a cluster runs: no Pod is scheduled, no owned object is collected, and a
// deleted namespace stays terminating.
package apiserver
