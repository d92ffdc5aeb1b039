// Package manifest reads Kubernetes manifests with no cluster at hand. It finds files as kubectl does,
// and hands their text to package admission.
package manifest
