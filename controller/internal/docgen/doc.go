// Docgen writes the parts of the manual that follow from the code: the fields of the API, and the
// remedies for the reasons of conditions.
//
// Usage:
//
//	docgen CRDS DOCS
//
// It reads the CRDs in the folder CRDS. In the folder DOCS it replaces what follows the marker in
// api.md and in conditions.md.
package main
