// Package consumers admits to an egress's ports only the Pods of some namespaces.
//
// It watches those Pods and goes by their addresses, so no caller causes a call to
// the API server, and what is known stays known while that is away. An unknown
// caller is held for a moment, because a Pod runs before its address is reported.
// Until it is admitted it takes nothing that an admitted caller needs.
package consumers
