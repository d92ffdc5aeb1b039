// Package dnsserver answers a gateway's zones with authority, forwards its
// extra zones, and refuses every other name.
//
// It reads no file and opens no listener. It is handed parsed hosts files,
// sockets to serve, and a function that dials upstreams. [Server.Update] swaps
// all zones at once, and a lookup takes no lock.
//
// Negative answers follow RFC 2308 and RFC 8020, the wildcard RFC 4592, and
// message sizes RFC 6891.
package dnsserver
