package dnsserver

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
)

// suspectFor is how long an upstream that did not answer is asked last.
const suspectFor = 30 * time.Second

// upstream is one resolver of an extra zone.
type upstream struct {
	address string
	dial    dialFunc
	log     *slog.Logger
	// failedAt is nil unless the last query got no answer.
	failedAt atomic.Pointer[time.Time]
}

func (u *upstream) suspect() bool {
	at := u.failedAt.Load()
	return at != nil && time.Since(*at) < suspectFor
}

// ask returns the upstream's whole answer, or nil if another should be asked.
func (u *upstream) ask(ctx context.Context, q question, timeout time.Duration) *dns.Msg {
	attempt, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answer, err := u.fetch(attempt, q)
	if err != nil {
		if !errors.Is(ctx.Err(), context.Canceled) && u.failedAt.Swap(new(time.Now())) == nil {
			u.log.Warn("a DNS upstream does not answer", "upstream", u.address, "error", err)
		}
		return nil
	}
	if u.failedAt.Swap(nil) != nil {
		u.log.Info("a DNS upstream answers again", "upstream", u.address)
	}
	if answer.Rcode != dns.RcodeSuccess && answer.Rcode != dns.RcodeNameError {
		return nil
	}
	return answer
}

func (u *upstream) fetch(ctx context.Context, q question) (*dns.Msg, error) {
	request := new(dns.Msg).SetQuestion(q.name, q.qtype).SetEdns0(maxUDPSize, q.dnssecOK)
	request.CheckingDisabled = q.checkingDisabled
	answer, err := u.exchange(ctx, "udp", request)
	if err == nil && answer.Rcode == dns.RcodeFormatError {
		// This is how a resolver from before EDNS says so.
		request.Extra = nil
		answer, err = u.exchange(ctx, "udp", request)
	}
	if err == nil && answer.Truncated {
		return u.exchange(ctx, "tcp", request)
	}
	return answer, err
}

// exchange uses a socket of its own, so that a forger has a port to guess too.
func (u *upstream) exchange(ctx context.Context, network string, request *dns.Msg) (*dns.Msg, error) {
	packed, err := request.Pack()
	if err != nil {
		return nil, err
	}
	conn, err := u.dial(ctx, network, u.address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	read := readDatagram
	if network == "tcp" {
		read = func(conn net.Conn) ([]byte, error) { return readFrame(conn, dns.MaxMsgSize) }
		err = writeFrame(conn, packed)
	} else {
		_, err = conn.Write(packed)
	}
	if err != nil {
		return nil, err
	}
	for {
		message, err := read(conn)
		if err != nil {
			return nil, err
		}
		// Some resolvers truncate in the middle of a record.
		answer := new(dns.Msg)
		err = answer.Unpack(message)
		if (err == nil || answer.Truncated && network == "udp") && answers(answer, request) {
			return answer, nil
		}
	}
}

func readDatagram(conn net.Conn) ([]byte, error) {
	buf := make([]byte, maxDatagram)
	n, err := conn.Read(buf)
	return buf[:n], err
}

func answers(answer, request *dns.Msg) bool {
	if !answer.Response || answer.Id != request.Id {
		return false
	}
	if len(answer.Question) == 0 {
		// Only a refusal may leave the question out.
		return answer.Rcode != dns.RcodeSuccess && answer.Rcode != dns.RcodeNameError
	}
	got := answer.Question[0]
	want := request.Question[0]
	return got.Qtype == want.Qtype && got.Qclass == want.Qclass && strings.EqualFold(got.Name, want.Name)
}
