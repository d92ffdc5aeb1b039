package dnsserver

import (
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/miekg/dns"
)

func streamFrom(t *testing.T, source, address string) net.Conn {
	t.Helper()
	conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(source)}}).Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	return conn
}

func wantCodeOn(t *testing.T, conn net.Conn, request *dns.Msg, want int) {
	t.Helper()
	reply, _, err := (&dns.Client{Timeout: patience}).ExchangeWithConn(request, &dns.Conn{Conn: conn})
	if err != nil || reply.Rcode != want {
		t.Errorf("got %v, %v; want %s", reply, err, dns.RcodeToString[want])
	}
}

func TestOneClientGetsHalfOfAListenersConnections(t *testing.T) {
	address := serve(t, mustServer(t, Options{}, example(t)), Local)
	start := time.Now()
	for range maxStreams / 2 {
		streamFrom(t, "127.0.0.1", address)
	}
	_, err := streamFrom(t, "127.0.0.1", address).Read(make([]byte, 1))
	if !errors.Is(err, io.EOF) || time.Since(start) >= streamIdle {
		t.Errorf("one more got %v after %s, want to be closed before any is idle", err, time.Since(start))
	}
	wantCodeOn(t, streamFrom(t, "127.0.0.2", address), ask("corp.test.", dns.TypeA), dns.RcodeSuccess)
}

func TestAnOversizedQueryIsAFormatErrorAndTheNextIsAnswered(t *testing.T) {
	conn := streamFrom(t, "127.0.0.1", serve(t, mustServer(t, Options{}, example(t)), Local))
	for _, c := range []struct{ padding, want int }{{60_000, dns.RcodeFormatError}, {4000, dns.RcodeSuccess}} {
		request := ask("corp.test.", dns.TypeA).SetEdns0(maxUDPSize, false)
		request.IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_PADDING{Padding: make([]byte, c.padding)}}
		wantCodeOn(t, conn, request, c.want)
	}
}
