package node

import (
	"crypto/x509"
	"net/netip"
	"reflect"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/tailscale/wireguard-go/device"
	"github.com/tailscale/wireguard-go/tun"
	"gvisor.dev/gvisor/pkg/atomicbitops"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"
	"tailscale.com/control/controlclient"
	"tailscale.com/ipn/ipnlocal"
	"tailscale.com/net/tstun"
	"tailscale.com/types/nettype"
	"tailscale.com/wgengine"
	"tailscale.com/wgengine/magicsock"
	"tailscale.com/wgengine/netstack"
)

// private has every unexported field of tsnet, wireguard-go and gVisor that this
// package uses. They are looked up by name once, on the types. If an upgrade has
// renamed one or changed its type, errPrivate says so and Start fails.
var private, errPrivate = resolvePrivateFields()

// These stand for unexported struct types, and are only ever pointed to.
type (
	tcpSender     struct{}
	tcpReceiver   struct{}
	tcpSegment    struct{}
	outboundQueue struct{}
	linkEndpoint  struct{}
)

type (
	packetQueue      = chan *device.QueueOutboundElementsContainer
	newControlClient = func(controlclient.Options) (controlclient.Client, error)
)

type privateFields struct {
	// tsnet
	ipStack          field[netstack.Impl, *stack.Stack]
	netstackMu       field[netstack.Impl, sync.Mutex]
	subnetConns      field[netstack.Impl, map[netip.Addr]int]
	linkEndpoint     field[netstack.Impl, *linkEndpoint]
	linkDispatcher   field[linkEndpoint, stack.NetworkDispatcher]
	tunEvents        field[tstun.Wrapper, chan tun.Event]
	peerRules        field[tstun.Wrapper, unsafe.Pointer]
	magicsockMu      field[magicsock.Conn, sync.Mutex]
	relayRoots       field[magicsock.Conn, *x509.CertPool]
	socket4, socket6 field[magicsock.Conn, magicsock.RebindingUDPConn]
	socketMu         field[magicsock.RebindingUDPConn, sync.Mutex]
	socket           field[magicsock.RebindingUDPConn, nettype.PacketConn]
	socketInUse      field[magicsock.RebindingUDPConn, atomic.Pointer[nettype.PacketConn]]
	newControlClient opaqueField[ipnlocal.LocalBackend]

	// wireguard-go
	tunDevice    field[device.Device, tun.Device]
	bufferPool   field[device.Device, *device.WaitPool]
	poolItems    field[device.WaitPool, sync.Pool]
	inboundPool  field[device.Device, *device.WaitPool]
	outboundPool field[device.Device, *device.WaitPool]
	peersMu      field[device.Device, sync.RWMutex]
	peers        field[device.Device, map[device.NoisePublicKey]*device.Peer]
	poolCond     field[device.WaitPool, sync.Cond]
	poolCount    field[device.WaitPool, uint32]
	poolMax      field[device.WaitPool, uint32]
	peerRunning  field[device.Peer, atomic.Bool]
	peerStaged   field[device.Peer, packetQueue]
	peerOutbound field[device.Peer, *outboundQueue]
	queueChannel field[outboundQueue, packetQueue]

	// gVisor
	tcpEndpoint       field[gonet.TCPConn, tcpip.Endpoint]
	tcpEvents         field[gonet.TCPConn, *waiter.Queue]
	udpEndpoint       field[gonet.UDPConn, tcpip.Endpoint]
	udpEvents         field[gonet.UDPConn, *waiter.Queue]
	endpointEvents    field[tcp.Endpoint, *waiter.Queue]
	timeWaitTimer     field[tcp.Endpoint, tcpip.Timer]
	sendQueueMu       opaqueField[tcp.Endpoint]
	sendQueue         field[tcp.Endpoint, tcp.TCPSndBufState]
	receiveMemory     field[tcp.Endpoint, atomicbitops.Int32]
	sender            field[tcp.Endpoint, *tcpSender]
	receiver          field[tcp.Endpoint, *tcpReceiver]
	receiverState     field[tcpReceiver, tcp.TCPReceiverState]
	senderState       field[tcpSender, tcp.TCPSenderState]
	minRTO            field[tcpSender, time.Duration]
	spuriousRecovery  field[tcpSender, bool]
	maxRetries        field[tcpSender, uint32]
	nextSegment       field[tcpSender, *tcpSegment]
	congestionControl opaqueField[tcpSender]
}

func resolvePrivateFields() (privateFields, error) {
	var p privateFields
	r := new(resolver)

	p.ipStack.resolve(r, "ipstack")
	p.netstackMu.resolve(r, "mu")
	p.subnetConns.resolve(r, "connsOpenBySubnetIP")
	p.linkEndpoint.resolvePointer(r, "linkEP")
	p.linkDispatcher.resolve(r, "dispatcher")
	p.tunEvents.resolve(r, "eventsOther")
	p.peerRules.resolve(r, "peerConfig", "v")
	p.magicsockMu.resolve(r, "mu")
	p.relayRoots.resolve(r, "extraRootCAs")
	p.socket4.resolve(r, "pconn4")
	p.socket6.resolve(r, "pconn6")
	p.socketMu.resolve(r, "mu")
	p.socket.resolve(r, "pconn")
	p.socketInUse.resolve(r, "pconnAtomic")
	p.newControlClient.resolve(r, reflect.TypeFor[newControlClient]().AssignableTo, "ccGen")

	p.tunDevice.resolve(r, "tun", "device")
	p.bufferPool.resolve(r, "pool", "messageBuffers")
	p.poolItems.resolve(r, "pool")
	p.inboundPool.resolve(r, "pool", "inboundElements")
	p.outboundPool.resolve(r, "pool", "outboundElements")
	p.peersMu.resolve(r, "peers", "RWMutex")
	p.peers.resolve(r, "peers", "keyMap")
	p.poolCond.resolve(r, "cond")
	p.poolCount.resolve(r, "count")
	p.poolMax.resolve(r, "max")
	p.peerRunning.resolve(r, "isRunning")
	p.peerStaged.resolve(r, "queue", "staged")
	p.peerOutbound.resolvePointer(r, "queue", "outbound")
	p.queueChannel.resolve(r, "c")

	p.tcpEndpoint.resolve(r, "ep")
	p.tcpEvents.resolve(r, "wq")
	p.udpEndpoint.resolve(r, "ep")
	p.udpEvents.resolve(r, "wq")
	p.endpointEvents.resolve(r, "waiterQueue")
	p.timeWaitTimer.resolve(r, "timeWaitTimer")
	p.sendQueueMu.resolve(r, isMutex, "sndQueueInfo", "sndQueueMu")
	p.sendQueue.resolve(r, "sndQueueInfo", "TCPSndBufState")
	p.receiveMemory.resolve(r, "rcvMemUsed")
	p.receiver.resolvePointer(r, "rcv")
	p.receiverState.resolve(r, "TCPReceiverState")
	p.sender.resolvePointer(r, "snd")
	p.senderState.resolve(r, "TCPSenderState")
	p.minRTO.resolve(r, "minRTO")
	p.spuriousRecovery.resolve(r, "spuriousRecovery")
	p.maxRetries.resolve(r, "maxRetries")
	p.nextSegment.resolvePointer(r, "writeNext")
	p.congestionControl.resolve(r, isCongestionControl, "cc")

	return p, r.err
}

func isMutex(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[sync.Locker]())
}

func isCongestionControl(t reflect.Type) bool {
	ours := reflect.TypeFor[congestionControl]()
	return t.Implements(ours) && ours.AssignableTo(t)
}

// wireGuardDevice returns the device of an engine.
func wireGuardDevice(engine wgengine.Engine) (*device.Device, error) {
	dev, err := fieldBehind[*device.Device](engine, "wgdev")
	if err != nil {
		return nil, err
	}
	return *dev, nil
}

// queueingDiscipline returns the place to which an interface of gVisor's writes its packets.
func queueingDiscipline(nic stack.NetworkDispatcher) (*stack.QueueingDiscipline, error) {
	return fieldBehind[stack.QueueingDiscipline](nic, "qDisc")
}

func hasPeerRules(w *tstun.Wrapper) bool { return atomic.LoadPointer(private.peerRules.of(w)) != nil }
