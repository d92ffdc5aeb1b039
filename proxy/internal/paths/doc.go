// Package paths matches a request's path against routes.
//
// The proxy passes a path on as it was sent, and servers differ in what they make
// of escapes, dot segments and the like. So a path has a route only if it has
// the same one in every reading.
package paths
