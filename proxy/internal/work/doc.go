// Package work counts what a server has under way, so that a shutdown can wait for it.
package work
