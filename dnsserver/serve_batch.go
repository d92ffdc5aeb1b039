package dnsserver

import (
	"bytes"
	"context"
	"net"

	"golang.org/x/net/ipv4"

	"github.com/tailmoor/tailmoor/proxy/udpsource"
)

// batchSize is the most queries that one system call reads, or answers.
const batchSize = 32

// batcher serves a UDP socket on Linux. It never waits for a batch to fill.
type batcher struct {
	conn *net.UDPConn
	// batches is conn. Its calls work for IPv6 too.
	batches          *ipv4.PacketConn
	queries, replies [batchSize]ipv4.Message
	// source is the control message that answers the last one, destination.
	// It is replaced and never changed, since forwarded queries keep it.
	destination, source []byte
}

func newBatcher(conn *net.UDPConn) *batcher {
	udpsource.Enable(conn)
	b := &batcher{conn: conn, batches: ipv4.NewPacketConn(conn)}
	for i := range batchSize {
		b.queries[i] = ipv4.Message{Buffers: [][]byte{make([]byte, maxDatagram)}, OOB: udpsource.NewBuffer()}
		b.replies[i].Buffers = make([][]byte, 1)
	}
	return b
}

// serve answers the queries that are waiting, or else the next one.
func (b *batcher) serve(ctx context.Context, sess *session) error {
	n, err := b.batches.ReadBatch(b.queries[:], 0)
	if err != nil {
		return err
	}
	ready := b.replies[:0]
	for _, q := range b.queries[:n] {
		client, _ := q.Addr.(*net.UDPAddr) // A reply to nil fails, and is lost like any.
		source := b.sourceFor(q.OOB[:q.NN])
		later := func(reply []byte) { _, _, _ = b.conn.WriteMsgUDP(reply, source, client) }
		if reply := sess.answer(ctx, q.Buffers[0][:q.N], later); reply != nil && client != nil {
			ready = ready[:len(ready)+1]
			m := &ready[len(ready)-1]
			m.Buffers[0] = append(m.Buffers[0][:0], reply...)
			m.OOB = source
			m.Addr = client
		}
	}
	for len(ready) > 0 {
		// A reply that cannot be sent is passed over, and takes no other with it.
		sent, _ := b.batches.WriteBatch(ready, 0)
		ready = ready[max(sent, 1):]
	}
	return nil
}

// sourceFor returns the control message that sends a reply from the address that was asked.
func (b *batcher) sourceFor(control []byte) []byte {
	if bytes.Equal(control, b.destination) {
		return b.source
	}
	b.destination = append(b.destination[:0], control...)
	b.source = udpsource.From(udpsource.Destination(control))
	return b.source
}
