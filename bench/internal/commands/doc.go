//go:build linux

// Package commands times the command line on a small and on a large cluster.
package commands
