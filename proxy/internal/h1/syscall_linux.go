package h1

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// The socket never blocks, so the scheduler is not told of these calls. It would
// hand the processor to another thread during a write that takes 20 µs.

func receive(fd uintptr, p []byte) (int, error) { return transfer(unix.SYS_RECVFROM, fd, p, 0) }

func send(fd uintptr, p []byte) (int, error) {
	return transfer(unix.SYS_SENDTO, fd, p, unix.MSG_NOSIGNAL)
}

func transfer(call, fd uintptr, p []byte, flags uintptr) (int, error) {
	n, _, errno := unix.RawSyscall6(
		call,
		fd,
		uintptr(unsafe.Pointer(unsafe.SliceData(p))),
		uintptr(len(p)),
		flags,
		0,
		0,
	)
	if errno != 0 {
		return -1, errno
	}
	return int(n), nil
}
