// Package meminfo asks the kernel about the queues of a socket. Outside Linux it learns nothing.
package meminfo

// Info is what the kernel says of one socket.
type Info struct {
	// Held is the bytes that a cgroup is charged for the socket's data.
	Held int64
	// Dropped counts the datagrams that have found its receive buffer full.
	Dropped int64
}
