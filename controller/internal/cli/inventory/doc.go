// Package inventory reports on a cluster's objects in the legacy API group, for their handover.
//
// It only reads, and it asks for metadata alone, so no Secret's data reaches it. It refuses a cluster
// that has a kind which the handover does not cover, and it gives a whole report or none.
package inventory
