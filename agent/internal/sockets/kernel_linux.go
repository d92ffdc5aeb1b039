package sockets

import (
	"math"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// set ignores failures: a socket that is closed, or whose kernel lacks an option,
// needs nothing more from us.
func set(fd uintptr, level, option int, value int64) {
	_ = unix.SetsockoptInt(int(fd), level, option, int(value))
}

// bound is for a socket that is connected. Before that, a small buffer would also
// fix a small window scale.
func bound(raw syscall.RawConn) {
	_ = raw.Control(func(fd uintptr) { // It fails only for a closed socket.
		// The kernel doubles the size, and stops its own tuning.
		set(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, baseBuffer/2)
		set(fd, unix.IPPROTO_TCP, unix.TCP_WINDOW_CLAMP, baseBuffer)
		set(fd, unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent)
	})
}

// grow makes room for a window of half of size, and returns the size of the receive
// buffer then.
//
// SO_RCVBUF is capped by net.core.rmem_max, which on most nodes is 208 KiB. But while
// the kernel tunes a buffer, it makes room for the low-water mark, within the far
// larger net.ipv4.tcp_rmem. Before Linux 5.14 the tuning cannot be turned on again.
func grow(raw syscall.RawConn, size int64) (got int64) {
	_ = raw.Control(func(fd uintptr) { // It fails only for a closed socket.
		if unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_BUF_LOCK, 0) == nil {
			set(fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT, size/2)
			set(fd, unix.SOL_SOCKET, unix.SO_BUF_LOCK, unix.SOCK_RCVBUF_LOCK)
			// This also wakes a reader for what has come meanwhile.
			set(fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT, 1)
		} else {
			set(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, size/2)
		}
		got = receiveBuffer(fd)
		set(fd, unix.IPPROTO_TCP, unix.TCP_WINDOW_CLAMP, got)
	})
	return got
}

func receiveBuffer(fd uintptr) int64 {
	size, _ := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUF) // Every socket has one.
	return int64(size)
}

// measure leaves at zero what the kernel does not tell.
func measure(raw syscall.RawConn) (s sample, open bool) {
	err := raw.Control(func(fd uintptr) {
		s.held = queueMemory(fd)
		info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
		if err != nil {
			return
		}
		s.received = int64(info.Bytes_received)
		if info.Min_rtt != math.MaxUint32 {
			s.roundTrip = time.Duration(info.Min_rtt) * time.Microsecond
		}
	})
	s.at = time.Now()
	return s, err == nil
}

// queueMemory is what a cgroup is charged for a socket's data.
func queueMemory(fd uintptr) int64 {
	var info [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(info))
	_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_MEMINFO,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	if errno != 0 {
		return 0
	}
	// What is reserved ahead is signed, and is below zero for a moment now and then.
	reserved := max(0, int64(int32(info[unix.SK_MEMINFO_FWD_ALLOC])))
	return int64(info[unix.SK_MEMINFO_RMEM_ALLOC]) + int64(info[unix.SK_MEMINFO_WMEM_QUEUED]) + reserved
}
