// Package checkout finds the repository's own files for tests, from whichever package they run in.
package checkout
