// Crdgen finishes the CRDs that controller-gen writes, with the rules that no marker can put on a
// type of another module.
//
// Usage:
//
//	crdgen FROM TO...
//
// It reads every CRD in the folder FROM and writes the result to each folder TO.
package main
