package node

import (
	"context"
	"net/netip"
	"testing"
	"time"

	gvisorbuffer "gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/channel"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"
	"tailscale.com/net/packet"
)

// The tests in this file show that gVisor and tsnet still have the faults that this package works
// round. When one fails after an upgrade, the workaround that it names can go.

var bareServer, bareClient = netip.MustParseAddrPort("100.64.0.1:80"), netip.MustParseAddrPort("100.64.0.2:4000")

// bareStack is gVisor with a forwarder, as in tsnet. The test plays the client, packet by packet.
type bareStack struct {
	*stack.Stack
	t        *testing.T
	link     *channel.Endpoint
	accepted chan *tcp.Endpoint
}

func newBareStack(t *testing.T) *bareStack {
	s := &bareStack{t: t, link: channel.New(64, defaultMTU, ""), accepted: make(chan *tcp.Endpoint, 2)}
	s.Stack = stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol},
	})
	t.Cleanup(s.Destroy)
	s.link.LinkEPCapabilities |= stack.CapabilityRXChecksumOffload
	if s.CreateNIC(onlyNIC, s.link) != nil || s.SetPromiscuousMode(onlyNIC, true) != nil ||
		s.SetSpoofing(onlyNIC, true) != nil {
		t.Fatal("cannot set up the stack")
	}
	s.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: onlyNIC}})
	forwarder := tcp.NewForwarder(s.Stack, 0, 16, func(request *tcp.ForwarderRequest) {
		endpoint, err := request.CreateEndpoint(new(waiter.Queue))
		request.Complete(false)
		if err == nil {
			s.accepted <- endpoint.(*tcp.Endpoint)
		}
	})
	s.SetTransportProtocolHandler(tcp.ProtocolNumber, forwarder.HandlePacket)
	return s
}

// send always has the option for timestamps.
func (s *bareStack) send(flags header.TCPFlags, seq, ack uint32) {
	const headers = header.TCPMinimumSize + 12
	ip := make(header.IPv4, header.IPv4MinimumSize+headers)
	ip.Encode(&header.IPv4Fields{
		TotalLength: uint16(len(ip)), TTL: 64, Protocol: uint8(tcp.ProtocolNumber),
		SrcAddr: tcpip.AddrFrom4(bareClient.Addr().As4()), DstAddr: tcpip.AddrFrom4(bareServer.Addr().As4()),
	})
	ip.SetChecksum(^ip.CalculateChecksum())
	header.TCP(ip.Payload()).Encode(&header.TCPFields{
		SrcPort: bareClient.Port(), DstPort: bareServer.Port(),
		SeqNum: seq, AckNum: ack, DataOffset: headers, Flags: flags, WindowSize: 60000,
	})
	header.EncodeTSOption(seq, 0, ip.Payload()[header.TCPMinimumSize:])
	inbound := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: gvisorbuffer.MakeWithData(ip)})
	defer inbound.DecRef()
	s.link.InjectInbound(ipv4.ProtocolNumber, inbound)
}

// receive returns nil if nothing is sent for that long.
func (s *bareStack) receive(wait time.Duration) header.IPv4 {
	ctx, cancel := context.WithTimeout(s.t.Context(), wait)
	defer cancel()
	outbound := s.link.ReadContext(ctx)
	if outbound == nil {
		return nil
	}
	defer outbound.DecRef()
	return outbound.ToView().AsSlice()
}

func (s *bareStack) next() header.TCP { return s.receive(time.Minute).Payload() }

// connect returns the server's end, and its next sequence number.
func (s *bareStack) connect() (*tcp.Endpoint, uint32) {
	s.send(header.TCPFlagSyn, 100, 0)
	next := s.next().SequenceNumber() + 1
	s.send(header.TCPFlagAck, 101, next)
	return <-s.accepted, next
}

func TestOnlyEndTimeWaitLetsAPortBeUsedAgain(t *testing.T) {
	s := newBareStack(t)
	endpoint, next := s.connect()
	endpoint.Close()
	s.next()
	s.send(header.TCPFlagFin|header.TCPFlagAck, 101, next+1)
	s.next()

	s.send(header.TCPFlagSyn, 5000, 0)
	if reply := s.receive(
		300 * time.Millisecond,
	); reply != nil &&
		header.TCP(reply.Payload()).Flags().Contains(header.TCPFlagSyn) {
		t.Fatal("gVisor now answers a SYN in TIME_WAIT, so reopenTimeWaits can go")
	}
	endTimeWait(findTCP(s.Stack, bareServer, bareClient))
	for findTCP(s.Stack, bareServer, bareClient) != nil {
		time.Sleep(time.Millisecond)
	}
	s.send(header.TCPFlagSyn, 5000, 0)
	if reply := s.next(); reply.Flags() != header.TCPFlagSyn|header.TCPFlagAck {
		t.Errorf("the new SYN is answered with %v", reply.Flags())
	}
}

func TestOnlyRenewTimestampDatesASecondSYNACKRightly(t *testing.T) {
	s := newBareStack(t)
	s.send(header.TCPFlagSyn, 100, 0)
	first := s.next().ParsedOptions().TSVal
	ip := s.receive(time.Minute)
	second := header.TCP(ip.Payload())
	if second.ParsedOptions().TSVal != first {
		t.Fatal("gVisor now renews the timestamp, so renewTimestamp can go")
	}
	var parsed packet.Parsed
	parsed.Decode(ip)
	edited, _ := asSYN(&parsed)
	(&Node{stack: s.Stack}).renewTimestamp(edited, findTCP(s.Stack, bareServer, bareClient))
	edited.limitMSS(1000)
	if later := second.ParsedOptions().TSVal - first; later < 900 {
		t.Errorf("the timestamp is %d ms after the first", later)
	}
	if mss := header.ParseSynOptions(second.Options(), true).MSS; mss != 960 {
		t.Errorf("the MSS is %d", mss)
	}
	if !second.IsChecksumValid(ip.SourceAddress(), ip.DestinationAddress(), 0, 0) {
		t.Error("the checksum is wrong")
	}
}

func TestTsnetStillHasNoTailLossProbe(t *testing.T) {
	n, _ := startRouter(t.Context(), t, nil)
	var recovery tcpip.TCPRecovery
	if err := n.stack.TransportProtocolOption(tcp.ProtocolNumber, &recovery); err != nil || recovery != 0 {
		t.Errorf("tsnet now has RACK (%v, %v), so lossRecovery need not shorten timeouts", recovery, err)
	}
}

// lose has the congestion control of a connection see a loss and its repair, and returns the sender.
func lose(e *tcp.Endpoint, spurious bool) *tcp.TCPSenderState {
	e.LockUser()
	defer e.UnlockUser()
	snd := *private.sender.of(e)
	control := private.congestionControl.of(snd).Elem().Interface().(congestionControl)
	sender := private.senderState.of(snd)
	sender.SndCwnd = 100
	sender.Outstanding = 100
	sender.RTTState.SRTT = 10 * time.Millisecond
	sender.RTTState.RTTVar = time.Millisecond
	control.HandleLossDetected()
	sender.SndCwnd = sender.Ssthresh
	control.PostRecovery()
	*private.spuriousRecovery.of(snd) = spurious
	control.Update(0, 0)
	return sender
}

func TestOnlyLossRecoveryUndoesASlowdownForLatePackets(t *testing.T) {
	for _, c := range []struct {
		improved, spurious bool
		window             int
	}{{false, true, 50}, {true, true, 100}, {true, false, 50}} {
		endpoint, _ := newBareStack(t).connect()
		if c.improved {
			improveLossRecovery(endpoint)
		}
		if got := lose(endpoint, c.spurious).SndCwnd; got != c.window {
			t.Errorf("for %+v the window is %d", c, got)
		}
	}
}
