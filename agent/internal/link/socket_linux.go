package link

import (
	"encoding/binary"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"
)

// NewSocket returns a batcher for WireGuard's socket, or nil if that is closed. The socket never blocks,
// so the scheduler is not told of the calls. Told of one, it wakes its monitor thread, which polls
// every 20 µs and hands the processor of a slow call to another thread.
func NewSocket(conn *net.UDPConn) Batcher {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil
	}
	return socket{raw}
}

type socket struct{ raw syscall.RawConn }

// messageHeader is the kernel's mmsghdr.
type messageHeader struct {
	unix.Msghdr
	length uint32
}

// address has room for the kernel's sockaddr_in and sockaddr_in6.
type address [unix.SizeofSockaddrInet6]byte

// batchCall is one call of recvmmsg or sendmmsg.
type batchCall struct {
	attempt       func(fd uintptr) (done bool)
	number, flags uintptr
	headers       []messageHeader
	addresses     []address
	vectors       []unix.Iovec

	done  int
	errno syscall.Errno
}

var batchCalls = sync.Pool{New: func() any {
	c := new(batchCall)
	c.attempt = func(fd uintptr) bool {
		first := unsafe.Pointer(unsafe.SliceData(c.headers))
		n, _, errno := unix.RawSyscall6(c.number, fd, uintptr(first), uintptr(len(c.headers)), c.flags, 0, 0)
		c.done = int(n)
		c.errno = errno
		return errno != unix.EAGAIN
	}
	return c
}}

func (s socket) ReadBatch(messages []ipv6.Message, flags int) (int, error) {
	c := newBatchCall(unix.SYS_RECVMMSG, messages, flags)
	defer batchCalls.Put(c)
	if err := s.raw.Read(c.attempt); err != nil {
		return 0, err
	}
	if c.errno != 0 {
		return 0, &net.OpError{Op: "read", Net: "udp", Err: os.NewSyscallError("recvmmsg", c.errno)}
	}
	for i, h := range c.headers[:c.done] {
		m := &messages[i]
		m.N = int(h.length)
		m.NN = int(h.Controllen)
		m.Flags = int(h.Flags)
		m.Addr = net.UDPAddrFromAddrPort(c.addresses[i].decode())
	}
	return c.done, nil
}

func (s socket) WriteBatch(messages []ipv6.Message, flags int) (int, error) {
	c := newBatchCall(unix.SYS_SENDMMSG, messages, flags)
	defer batchCalls.Put(c)
	for i, m := range messages {
		c.headers[i].Namelen = c.addresses[i].encode(m.Addr.(*net.UDPAddr).AddrPort())
	}
	if err := s.raw.Write(c.attempt); err != nil {
		return 0, err
	}
	if c.errno != 0 {
		return 0, &net.OpError{Op: "write", Net: "udp", Err: os.NewSyscallError("sendmmsg", c.errno)}
	}
	return c.done, nil
}

func newBatchCall(number uintptr, messages []ipv6.Message, flags int) *batchCall {
	c := batchCalls.Get().(*batchCall)
	c.number = number
	c.flags = uintptr(flags)
	c.addresses = slices.Grow(c.addresses[:0], len(messages))[:len(messages)]
	c.headers = c.headers[:0]
	c.vectors = c.vectors[:0]
	for i := range messages {
		m := &messages[i]
		// If vectors moves as it grows, earlier headers keep the old array, which is as good.
		first := len(c.vectors)
		for _, buf := range m.Buffers {
			vector := unix.Iovec{Base: unsafe.SliceData(buf)}
			vector.SetLen(len(buf))
			c.vectors = append(c.vectors, vector)
		}
		h := unix.Msghdr{
			Name: &c.addresses[i][0], Namelen: uint32(len(address{})),
			Iov: unsafe.SliceData(c.vectors[first:]), Control: unsafe.SliceData(m.OOB),
		}
		h.SetIovlen(len(m.Buffers))
		h.SetControllen(len(m.OOB))
		c.headers = append(c.headers, messageHeader{Msghdr: h})
	}
	return c
}

// encode returns the size of the address. tsnet gives no zone to the datagrams of a batch.
func (a *address) encode(to netip.AddrPort) uint32 {
	clear(a[:])
	binary.BigEndian.PutUint16(a[2:], to.Port())
	if ip := to.Addr().Unmap(); ip.Is4() {
		binary.NativeEndian.PutUint16(a[:], unix.AF_INET)
		*(*[4]byte)(a[4:]) = ip.As4()
		return unix.SizeofSockaddrInet4
	}
	binary.NativeEndian.PutUint16(a[:], unix.AF_INET6)
	*(*[16]byte)(a[8:]) = to.Addr().As16()
	return unix.SizeofSockaddrInet6
}

func (a *address) decode() netip.AddrPort {
	port := binary.BigEndian.Uint16(a[2:])
	if binary.NativeEndian.Uint16(a[:]) == unix.AF_INET {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(a[4:])), port)
	}
	ip := netip.AddrFrom16([16]byte(a[8:]))
	if zone := binary.NativeEndian.Uint32(a[24:]); zone != 0 {
		ip = ip.WithZone(strconv.FormatUint(uint64(zone), 10))
	}
	return netip.AddrPortFrom(ip, port)
}
