// Package rootca keeps the root of each Tailnet's built-in CA in a Secret of the controller's namespace.
//
// People have installed that root on their devices, so it is never replaced by accident. The Secret has no owner, and
// outlasts its Tailnet. Its name ends in an id, so one from a backup fits beside one that was made during the restore,
// and then takes its place.
package rootca
