// Package routernode decides which key and which node in Headscale belong to a replica of a router,
// and whether that node is registered as it should be. It is pure.
package routernode
