//go:build e2e && linux

package transport

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tailmoor/tailmoor/envelope"
)

// roomy gives a socket room for any burst, whatever the machine's net.core.rmem_max is.
func roomy(t *testing.T, conn *net.UDPConn) *net.UDPConn {
	t.Cleanup(func() { conn.Close() })
	check(t, must(conn.SyscallConn()).Control(func(fd uintptr) {
		check(t, unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 32*mib))
	}))
	return conn
}

const datagramSize = 1200

// udpFlow leads through an ingress to a backend that answers each datagram as often as it asks.
type udpFlow struct {
	net.Conn
	ingress  *agent
	laptop   *peer
	expected int
	returned atomic.Int64
	backend  *net.UDPConn
	// source is the agent's end of the flow, as the backend sees it.
	source atomic.Pointer[net.UDPAddr]
}

func newUDPFlow(t *testing.T, podMTU int) *udpFlow {
	const port = 7
	w := newWorld(t)
	pod := w.newHost()
	pod.link.SetMTU(t, podMTU)
	backend := roomy(t, must(pod.ListenPacket("udp", fmt.Sprint("127.0.0.1:", port))).(*net.UDPConn))
	f := &udpFlow{backend: backend}
	go func() {
		for buffer := make([]byte, datagramSize); ; {
			_, from, err := backend.ReadFromUDP(buffer)
			if err != nil {
				return
			}
			f.source.Store(from)
			for range binary.BigEndian.Uint16(buffer) {
				_, _ = backend.WriteTo(buffer, from) // The count shows a failure.
			}
		}
	}()
	f.ingress = w.startAgent(pod, forwarding(envelope.ModeUDP, "127.0.0.1", port))
	server := f.ingress.addresses[0]
	f.laptop = w.startPeer(w.newHost(), server)
	f.Conn = roomy(t, must(f.laptop.dial("udp", netip.AddrPortFrom(server, port))).(*net.UDPConn))
	go func() {
		for buffer := make([]byte, datagramSize); ; f.returned.Add(1) {
			if _, err := f.Read(buffer); err != nil {
				return
			}
		}
	}()
	return f
}

// ask sends datagrams of a size, each for a number of answers. It waits until every answer
// has come or is counted as dropped, and returns how many are.
func (f *udpFlow) ask(datagrams, size, answers int) (dropped int) {
	datagram := make([]byte, size)
	binary.BigEndian.PutUint16(datagram, uint16(answers))
	for range datagrams {
		must(f.Write(datagram))
	}
	return f.accountFor(datagrams * answers)
}

// overflow has the backend send more than the agent's socket holds, while the agent is paused. A
// flood through a running agent would also be lost on the network, where the agent can't count it.
func (f *udpFlow) overflow() (dropped int) {
	const count = 5000
	check(f.laptop.t, f.ingress.cmd.Process.Signal(syscall.SIGSTOP))
	var status syscall.WaitStatus
	must(syscall.Wait4(f.ingress.cmd.Process.Pid, &status, syscall.WUNTRACED, nil))
	for range count {
		must(f.backend.WriteTo(pattern[:datagramSize], f.source.Load()))
	}
	check(f.laptop.t, f.ingress.cmd.Process.Signal(syscall.SIGCONT))
	return f.accountFor(count)
}

func (f *udpFlow) accountFor(answers int) (dropped int) {
	f.expected += answers
	eventually(f.laptop.t, func() error {
		dropped = f.ingress.metric("udp_dropped_datagrams_total")
		// The laptop's kernel counts a batch of WireGuard's packets as one, so the sum is unknown then.
		if got := int(f.returned.Load()); got+dropped != f.expected && f.laptop.counter("UdpRcvbufErrors") == 0 {
			return fmt.Errorf(
				"of %d datagrams, %d have returned and %d are counted as dropped",
				f.expected,
				got,
				dropped,
			)
		}
		return nil
	})
	return dropped
}

// burstSize is 400, unless this machine allows the agent's socket less room than that takes.
func burstSize() int {
	most := must(strconv.Atoi(strings.TrimSpace(string(must(os.ReadFile("/proc/sys/net/core/rmem_max"))))))
	return min(400, most/datagramSize*3/4)
}

func TestABurstOfDatagramsReturnsAndEveryDropIsCounted(t *testing.T) {
	f := newUDPFlow(t, 1500)
	f.ask(1, datagramSize, 1)
	if dropped := f.ask(burstSize(), datagramSize, 1); dropped > 0 {
		t.Errorf("%d datagrams of a burst were dropped", dropped)
	}
	if f.overflow() == 0 {
		t.Error("no drop is counted for a socket that was full")
	}
}

func TestLargeDatagramsPassASmallLink(t *testing.T) {
	f := newUDPFlow(t, 1280)
	f.ask(1, 2, 1)
	f.laptop.reach(f.ingress.addresses[0])
	if dropped := f.ask(1, 2, 100); dropped > 0 {
		t.Errorf("%d datagrams were dropped", dropped)
	}
}
