package netconn

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Go's sockets never block, so the scheduler is not told of these calls. Told of one, it wakes its
// monitor thread, which polls every 20 µs and hands the processor of a slow write to another thread.

// Receive reads from a socket once.
func Receive(fd uintptr, p []byte) (int, error) { return transfer(unix.SYS_RECVFROM, fd, p, 0) }

// Send writes to a socket once.
func Send(fd uintptr, p []byte) (int, error) {
	return transfer(unix.SYS_SENDTO, fd, p, unix.MSG_NOSIGNAL)
}

func transfer(call, fd uintptr, p []byte, flags uintptr) (int, error) {
	first := unsafe.Pointer(unsafe.SliceData(p))
	n, _, errno := unix.RawSyscall6(call, fd, uintptr(first), uintptr(len(p)), flags, 0, 0)
	if errno != 0 {
		return -1, errno
	}
	return int(n), nil
}
