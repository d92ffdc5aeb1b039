// Package udpsource lets a UDP socket that listens on every address reply from the
// one that was asked. Left to itself, it replies from the address that the kernel
// prefers, and the client, or a NAT on its way, drops that.
package udpsource
