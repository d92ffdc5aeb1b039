package dnsserver

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
)

const (
	headerSize = 12
	// maxUDPSize fits the smallest IPv6 packet, and so a tailnet's tunnel.
	maxUDPSize = 1232
	// maxDatagram is the largest datagram, or query over TCP, that is read whole.
	maxDatagram = 4096
	// lastAnswer is how long a forwarded query may go on once serving has ended.
	lastAnswer = time.Second
)

// session answers the queries of one socket. One goroutine calls handle, which
// answers from the table at once and leaves forwarding to other goroutines.
type session struct {
	server *Server
	view   View
	tcp    bool

	forwards sync.WaitGroup
	// pending counts the forwards not yet sent, which pile up if a TCP client stalls.
	pending atomic.Int32
	// scratch is where handle packs its answers.
	scratch []byte
}

// query is a request and its answer in the making.
type query struct {
	request, reply dns.Msg
	edns           *dns.OPT
	record         QueryRecord
}

// handle answers one message through send, which must not keep its argument.
func (s *session) handle(ctx context.Context, message []byte, send func([]byte)) {
	if reply := s.answer(ctx, message, send); reply != nil {
		send(reply)
	}
}

// answer returns the reply, which is good until the next call. It returns nil if
// there is none, or if the reply is to come from an upstream and go through send.
func (s *session) answer(ctx context.Context, message []byte, send func([]byte)) []byte {
	// Answering an answer would let two servers keep each other busy for ever.
	const responseBit = 0x80
	if len(message) < headerSize || message[2]&responseBit != 0 {
		return nil
	}
	q := &query{record: QueryRecord{View: s.view, TCP: s.tcp}}
	if rest := s.resolve(q, message); rest.zone != nil {
		q.record.Forwarded = true
		if f := rest.zone.forwarder; (!s.tcp || s.pending.Load() < maxInFlight) && f.admit() {
			s.pending.Add(1)
			s.forwards.Go(func() {
				defer s.pending.Add(-1)
				q.forward(ctx, rest)
				f.release() // Before a client that does not read can hold it.
				send(s.finish(q, nil))
			})
			return nil
		}
		fail(&q.reply)
	}
	if s.scratch == nil {
		s.scratch = make([]byte, dns.MinMsgSize)
	}
	return s.finish(q, s.scratch)
}

// resolve reads message into q, and answers as much as needs no upstream.
func (s *session) resolve(q *query, message []byte) referral {
	err := q.request.Unpack(message)
	q.reply.MsgHdr = dns.MsgHdr{
		Id: q.request.Id, Response: true, Opcode: q.request.Opcode,
		RecursionDesired: q.request.RecursionDesired, CheckingDisabled: q.request.CheckingDisabled,
	}
	if err != nil {
		q.reply.Rcode = dns.RcodeFormatError
		return referral{}
	}
	if len(q.request.Question) == 1 {
		q.reply.Question = q.request.Question
	}
	q.reply.Rcode = q.screen()
	if q.reply.Rcode != dns.RcodeSuccess {
		return referral{}
	}
	tables := s.server.tables.Load()
	if tables == nil {
		fail(&q.reply)
		return referral{}
	}
	z, rest := tables[s.view].lookup(q.request.Question[0], &q.reply)
	if z != nil {
		q.record.Zone = strings.TrimSuffix(z.apex, ".")
	}
	return rest
}

// screen finds the request's EDNS record, and returns the code for a request
// that is not to be looked up.
func (q *query) screen() int {
	for _, record := range q.request.Extra {
		if opt, ok := record.(*dns.OPT); ok {
			if q.edns != nil || opt.Hdr.Name != "." {
				return dns.RcodeFormatError
			}
			q.edns = opt
		}
	}
	switch {
	case q.edns != nil && q.edns.Version() != 0:
		return dns.RcodeBadVers
	case q.request.Opcode != dns.OpcodeQuery:
		return dns.RcodeNotImplemented
	case len(q.request.Question) != 1:
		return dns.RcodeFormatError
	}
	switch question := q.request.Question[0]; {
	case question.Qclass == 0:
		// This is how Unpack reports a question that was cut short.
		return dns.RcodeFormatError
	case question.Qclass != dns.ClassINET, question.Qtype == dns.TypeAXFR, question.Qtype == dns.TypeIXFR:
		return dns.RcodeRefused
	}
	return dns.RcodeSuccess
}

func (q *query) forward(serving context.Context, rest referral) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(serving))
	defer cancel()
	defer context.AfterFunc(serving, func() { time.AfterFunc(lastAnswer, cancel) })()
	answer := rest.zone.forwarder.resolve(ctx, question{
		name:             strings.ToLower(rest.name),
		qtype:            q.request.Question[0].Qtype,
		dnssecOK:         q.edns != nil && q.edns.Do(),
		checkingDisabled: q.request.CheckingDisabled,
	})
	if answer == nil {
		fail(&q.reply)
		return
	}
	rest.complete(&q.reply, answer)
}

// finish reports the reply and packs it, into buf if it fits there.
func (s *session) finish(q *query, buf []byte) []byte {
	packed, err := q.pack(buf)
	if err != nil {
		// An upstream's record did not survive. The question alone always packs.
		fail(&q.reply)
		packed, _ = q.pack(buf)
	}
	q.record.Rcode = q.reply.Rcode
	s.server.opts.Observe(q.record)
	return packed
}

func (q *query) pack(buf []byte) ([]byte, error) {
	size := dns.MinMsgSize
	if q.edns != nil {
		size = min(int(q.edns.UDPSize()), maxUDPSize)
		q.reply.SetEdns0(maxUDPSize, q.edns.Do())
	}
	if q.record.TCP {
		size = dns.MaxMsgSize
	}
	q.reply.Truncate(size)
	return q.reply.PackBuffer(buf)
}
