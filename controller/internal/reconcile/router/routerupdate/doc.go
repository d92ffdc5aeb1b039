// Package routerupdate works out how the objects of a created replica must change to follow the plan.
// A function that is named after an object returns a changed copy of it, or nil if the object is
// missing or needs no write. The package is pure.
package routerupdate
