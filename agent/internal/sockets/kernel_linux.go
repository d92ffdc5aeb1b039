package sockets

import (
	"math"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tailmoor/tailmoor/proxy/meminfo"
)

// socketSize is what the kernel charges for a socket with empty queues: itself, its file and its entry in epoll.
const socketSize = 4 << 10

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
		s.held = socketSize + meminfo.Of(fd).Held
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

// allowReuse lets a socket be bound to a port that other connections have.
func allowReuse(_, _ string, raw syscall.RawConn) error {
	return raw.Control(func(fd uintptr) { set(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) })
}
