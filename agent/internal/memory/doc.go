// Package memory finds out how much memory the process may use, and has the
// garbage collector keep to it.
package memory
