// Package state keeps a node's identity, in a folder or a Kubernetes Secret,
// under a lease: two processes with one identity knock each other off the
// tailnet.
//
// A [Storage] is a leased Secret or folder. A [Keeper] puts tsnet's state into it, and
// replaces a saved identity only with another that has joined.
package state
