package node

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/tailscale/wireguard-go/device"
	"gvisor.dev/gvisor/pkg/atomicbitops"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"
	"tailscale.com/control/controlclient"
	"tailscale.com/ipn/ipnlocal"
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
	magicsockMu      field[magicsock.Conn, sync.Mutex]
	relayRoots       field[magicsock.Conn, *x509.CertPool]
	newControlClient opaqueField[ipnlocal.LocalBackend]

	// wireguard-go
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
	p.magicsockMu.resolve(r, "mu")
	p.relayRoots.resolve(r, "extraRootCAs")
	p.newControlClient.resolve(r, reflect.TypeFor[newControlClient]().AssignableTo, "ccGen")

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

// wireGuardDevice returns the device of an engine. The engine's type is unexported,
// so this one field can be looked up only while a node starts.
func wireGuardDevice(engine wgengine.Engine) (*device.Device, error) {
	type userspaceEngine struct{}
	value := reflect.ValueOf(engine)
	r := new(resolver)
	r.standIn(reflect.TypeFor[*userspaceEngine](), value.Type())
	var dev field[userspaceEngine, *device.Device]
	dev.resolve(r, "wgdev")
	if r.err != nil {
		return nil, r.err
	}
	return *dev.of((*userspaceEngine)(value.UnsafePointer())), nil
}

// field is a field of type T in the struct Owner.
type field[Owner, T any] struct{ offset uintptr }

// of returns the address of the field in owner, which must not be nil.
func (f field[Owner, T]) of(owner *Owner) *T {
	return (*T)(unsafe.Add(unsafe.Pointer(owner), f.offset))
}

func (f *field[Owner, T]) resolve(r *resolver, path ...string) {
	isT := func(t reflect.Type) bool { return t == reflect.TypeFor[T]() }
	f.offset, _ = r.find(reflect.TypeFor[Owner](), isT, path)
}

// resolvePointer is for a field that points to an unexported struct, for which T
// stands from then on.
func (f *field[Owner, T]) resolvePointer(r *resolver, path ...string) {
	var actual reflect.Type
	f.offset, actual = r.find(reflect.TypeFor[Owner](), isStructPointer, path)
	r.standIn(reflect.TypeFor[T](), actual)
}

// opaqueField is a field of the struct Owner whose type cannot be named.
type opaqueField[Owner any] struct {
	offset uintptr
	typ    reflect.Type
}

// of returns the address of the field in owner, which must not be nil.
func (f opaqueField[Owner]) of(owner *Owner) reflect.Value {
	return reflect.NewAt(f.typ, unsafe.Add(unsafe.Pointer(owner), f.offset))
}

func (f *opaqueField[Owner]) resolve(r *resolver, fits func(reflect.Type) bool, path ...string) {
	f.offset, f.typ = r.find(reflect.TypeFor[Owner](), fits, path)
}

// resolver finds fields, and collects an error for each that is not as expected.
type resolver struct {
	// actual has the unexported struct types, by those that stand for them.
	actual map[reflect.Type]reflect.Type
	err    error
}

// standIn records that a pointer of type ours is really of type theirs, which may be nil.
func (r *resolver) standIn(ours, theirs reflect.Type) {
	if r.actual == nil {
		r.actual = map[reflect.Type]reflect.Type{}
	}
	if theirs != nil && isStructPointer(theirs) {
		r.actual[ours.Elem()] = theirs.Elem()
	}
}

// find returns the offset and the type of a field of owner, or of a struct inside
// that, and so on. It follows no pointer. After a failure the type is nil.
func (r *resolver) find(owner reflect.Type, fits func(reflect.Type) bool, path []string) (uintptr, reflect.Type) {
	owner = cmp.Or(r.actual[owner], owner)
	var offset uintptr
	typ := owner
	for _, name := range path {
		var next reflect.StructField
		if typ.Kind() == reflect.Struct {
			next, _ = typ.FieldByName(name)
		}
		// The offset of a promoted field is not from the start of typ.
		if len(next.Index) != 1 {
			r.err = errors.Join(r.err, fmt.Errorf("%v has no field %s", owner, strings.Join(path, ".")))
			return 0, nil
		}
		offset += next.Offset
		typ = next.Type
	}
	if !fits(typ) {
		r.err = errors.Join(r.err, fmt.Errorf("the field %s of %v is now a %v", strings.Join(path, "."), owner, typ))
		return 0, nil
	}
	return offset, typ
}

func isStructPointer(t reflect.Type) bool {
	return t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Struct
}
