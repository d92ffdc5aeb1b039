// Package routerstate holds what one reconciliation knows of a router and its replicas, and decides
// what may be done next. The reconciler puts in what it reads and what it has written. The package
// itself reads nothing, not even the clock.
package routerstate
