// Package rejection finds out which objects, tests or base Headscale refuses a render for, so that the
// rest can be written. It asks through a Checker, and remembers the answers until their cause may have
// changed.
package rejection
