// Package v1alpha1 holds the kinds of the tsunaro.io/v1alpha1 API.
//
// The markers on these types are the source of the CRDs, and so of every admission rule. The rules
// are strict enough that whatever the API server stores also decodes into these types: one object
// can never break a list of the others. Run "go generate" here after any change.
//
// +kubebuilder:object:generate=true
// +groupName=tsunaro.io
package v1alpha1
