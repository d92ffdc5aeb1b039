// Package setup has the first two commands that an administrator runs: init, which connects a Headscale, and ca,
// which prints the root of the built-in CA. Neither changes anything in Headscale.
package setup
