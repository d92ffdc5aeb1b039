package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// CA rotates the built-in CA.
type CA struct {
	// Generation numbers the root's key. Raising it makes a new key, and a new root for clients to trust.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	Generation int32 `json:"generation,omitempty"`
	// Overlap is how long after a rotation clients get by with the root from before it. It can be changed afterwards.
	// +kubebuilder:default="2160h"
	Overlap Duration `json:"overlap,omitempty"`
}

// CAStatus describes the root of the built-in CA.
type CAStatus struct {
	// Root is the certificate for clients to trust, as PEM.
	Root string `json:"root"`
	// Domains are all that it can vouch for, each with the names under it.
	Domains []string `json:"domains"`
	// Generation is that of its key.
	Generation int32 `json:"generation"`
	// NotAfter is when it runs out.
	NotAfter metav1.Time `json:"notAfter"`
	// OverlapEnds is when the root from before the last rotation stops working, if that is still to come.
	OverlapEnds *metav1.Time `json:"overlapEnds,omitempty"`
	// SecretName names the Secret, in the controller's namespace, that has it and its key.
	SecretName string `json:"secretName"`
}
