// Package store holds the latest plan of each Tailnet, and wakes the reconcilers of just those objects
// whose part of it has changed.
package store
