// Package cli is the command line of the programs controller and kubectl-tailmoor, built on cobra.
//
// Both have the same subcommands, and differ in what they do without one: the first runs the controller, and the
// second runs doctor. This package has the flags, help, shell completion and exit statuses. The work is done in the
// packages doctor, render and inventory.
package cli
