// Package netconn has the operations on connections that [net.Conn] lacks, for kernel
// sockets and tailnet connections alike.
package netconn
