//go:build e2e && linux

package netns_test

import (
	"encoding/binary"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"tailscale.com/net/packet"
	"tailscale.com/types/ipproto"

	"github.com/tailmoor/tailmoor/envelope"
)

func TestBulkPassesBothWaysOverLinksOfAnySize(t *testing.T) {
	for _, mtu := range []int{1280, 1500, 9000} {
		t.Run(strconv.Itoa(mtu), func(t *testing.T) {
			// This is for the peer alone. The agent has to find out by itself.
			t.Setenv("TS_DEBUG_DISABLE_UDP_GSO", strconv.FormatBool(mtu == 1280))
			l := newLab(t, mtu)
			stop := l.startAgent()
			wantEcho(t, l.connect(), 100<<20)
			stop()
		})
	}
}

// contact is the destination of a TCP handshake or of a datagram.
type contact struct {
	proto ipproto.Proto
	to    netip.AddrPort
}

// capture records all that the agent's host sends, on any interface.
func (l *lab) capture() (stop func() map[contact]bool) {
	var socket *os.File
	check(l.t, l.host.Do(func() error {
		all := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, syscall.ETH_P_ALL))
		fd, err := syscall.Socket(
			syscall.AF_PACKET,
			syscall.SOCK_DGRAM|syscall.SOCK_NONBLOCK|syscall.SOCK_CLOEXEC,
			int(all),
		)
		if err != nil {
			return err
		}
		socket = os.NewFile(uintptr(fd), "capture")
		return syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_RCVBUF, 4<<20)
	}))
	contacts := map[contact]bool{}
	var wg sync.WaitGroup
	wg.Go(func() {
		for buffer := make([]byte, 1<<16); ; {
			n, err := socket.Read(buffer)
			if err != nil {
				return
			}
			var p packet.Parsed
			p.Decode(buffer[:n])
			if p.Src.Addr() != gatewayIP && (p.IPProto == ipproto.UDP || p.IPProto == ipproto.TCP && p.IsTCPSyn()) {
				contacts[contact{p.IPProto, p.Dst}] = true
			}
		}
	})
	l.t.Cleanup(func() {
		socket.Close()
		wg.Wait()
	})
	return func() map[contact]bool {
		check(l.t, socket.SetReadDeadline(time.Now().Add(200*time.Millisecond)))
		wg.Wait()
		return contacts
	}
}

func TestTheAgentContactsOnlyWhatItWasConfiguredWith(t *testing.T) {
	l := newLab(t, 1500)
	stopCapture := l.capture()
	check(t, l.tn.Stop())
	stop := l.startAgent()
	l.await("the agent waits", func(s envelope.Status) bool { return strings.Contains(s.Node.Message, "cannot reach") })
	check(t, l.tn.Resume(t.Context()))
	wantEcho(t, l.connect(), 1<<10)
	// Stopping is when tsnet would upload the logs that it has held back.
	stop()

	contacts := stopCapture()
	control := netip.MustParseAddrPort(must(url.Parse(l.tn.URL))(t).Host)
	if !contacts[contact{ipproto.TCP, control}] {
		t.Fatalf("the capture missed the control server: %v", contacts)
	}
	for c := range contacts {
		// Control, the relay, STUN and the peer all have ports that the kernel chose.
		const firstEphemeralPort = 32768
		tailnet := c.to.Addr() == gatewayIP && c.to.Port() >= firstEphemeralPort
		if !tailnet && c.to.String() != backendAddress && c.to.String() != statusAddress {
			t.Errorf("the agent contacts %v over %v", c.to, c.proto)
		}
	}
}
