package tcpproxy_test

import (
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// vanish makes c deaf, so that it answers nothing and sends neither FIN nor reset.
func vanish(t *testing.T, c *net.TCPConn) {
	check(t, c.SetKeepAlive(false))
	raw, err := c.SyscallConn()
	check(t, err)
	dropAll := &unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: syscall.BPF_RET | syscall.BPF_K}}
	check(t, raw.Control(func(fd uintptr) {
		err = unix.SetsockoptSockFprog(int(fd), syscall.SOL_SOCKET, syscall.SO_ATTACH_FILTER, dropAll)
	}))
	check(t, err)
}

func keepAliveListener(t *testing.T) net.Listener {
	config := net.ListenConfig{
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second, Count: 1},
	}
	l, err := config.Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	return l
}

func openDescriptors(t *testing.T) int {
	entries, err := os.ReadDir("/proc/self/fd")
	check(t, err)
	return len(entries)
}

func TestAVanishedPeerFreesTheBackend(t *testing.T) {
	silent, silentClient, silentBackend := joined(t, keepAliveListener(t))
	half, halfClient, halfBackend := joined(t, keepAliveListener(t))
	check(t, halfClient.CloseWrite())
	readAll(t, halfBackend)
	send(halfBackend, "x") // It carries the acknowledgement of the FIN.
	expect(t, halfClient, "x")
	before := openDescriptors(t)

	vanish(t, silentClient)
	vanish(t, halfClient)
	expectReset(t, silentBackend)
	mentions(t, receive(t, "the splice to end", silent.records).Err, "timed out")
	mentions(t, receive(t, "the half-closed splice to end", half.records).Err, "timed out")
	eventually(t, "both sockets of both splices are closed", func() bool { return openDescriptors(t) <= before-4 })
}
