//go:build unix && !linux

package netconn

import "syscall"

// Receive reads from a socket once.
func Receive(fd uintptr, p []byte) (int, error) { return syscall.Read(int(fd), p) }

// Send writes to a socket once.
func Send(fd uintptr, p []byte) (int, error) { return syscall.Write(int(fd), p) }
