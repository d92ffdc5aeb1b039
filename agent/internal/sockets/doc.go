// Package sockets bounds and counts the memory of the agent's kernel sockets.
//
// A cgroup of version 2 charges their buffers to the agent, and Linux lets those of TCP
// grow to megabytes, which stay full while the other side of the proxy is paused.
// Here a socket has a small receive buffer, which grows from one budget only if
// its round trip calls for that, and little unsent data. What is in flight towards
// the other end is left to the kernel, since a paused reader has none.
//
// Outside Linux, sockets are left as they are.
package sockets
