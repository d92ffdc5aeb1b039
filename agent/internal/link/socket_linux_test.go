package link

import (
	"errors"
	"net"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/ipv6"
)

func listen(t *testing.T) *net.UDPConn {
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return conn
}

func TestABatchArrivesWithItsSenderAndFailuresKeepTheirCause(t *testing.T) {
	from, to := listen(t), listen(t)
	sent := []ipv6.Message{
		{Addr: to.LocalAddr(), Buffers: [][]byte{[]byte("one")}},
		{Addr: to.LocalAddr(), Buffers: [][]byte{[]byte("t"), []byte("w"), []byte("o")}},
	}
	if n, err := NewSocket(from).WriteBatch(sent, 0); n != 2 || err != nil {
		t.Fatalf("sent %d: %v", n, err)
	}
	got := []ipv6.Message{{Buffers: [][]byte{make([]byte, 9)}}}
	for _, want := range []string{"one", "two"} {
		if _, err := NewSocket(to).ReadBatch(got, 0); err != nil {
			t.Fatal(err)
		}
		if m := got[0]; string(m.Buffers[0][:m.N]) != want || m.Addr.String() != from.LocalAddr().String() {
			t.Errorf("got %q from %v", m.Buffers[0][:m.N], m.Addr)
		}
	}
	sent[0].Buffers[0] = make([]byte, 1<<16)
	if _, err := NewSocket(from).WriteBatch(sent, 0); !errors.Is(err, syscall.EMSGSIZE) {
		t.Errorf("too large a datagram gives %v", err)
	}
	closing := NewSocket(to)
	go to.Close()
	if _, err := closing.ReadBatch(got, 0); !errors.Is(err, net.ErrClosed) {
		t.Errorf("a closed socket gives %v", err)
	}
}

func TestAnAddressHasTheKernelsLayout(t *testing.T) {
	want := netip.MustParseAddrPort("[2001:db8::7]:258")
	var a address
	if size := a.encode(want); size != syscall.SizeofSockaddrInet6 || a.decode() != want {
		t.Errorf("got %v in %d bytes", a.decode(), size)
	}
	if a[2] != 1 || a[3] != 2 || a[8] != 0x20 || a[23] != 7 {
		t.Errorf("got % x", a)
	}
}
