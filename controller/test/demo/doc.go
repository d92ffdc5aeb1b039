// Package demo runs manifests on a tailnet that lives inside this machine.
//
// It plans them as the controller would, runs a real agent for each envelope, joins as the user
// demo@, and shows what that user gets from each published name. docs/start/demo.md is its manual.
package demo
