package dnsserver

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"testing"

	"github.com/miekg/dns"
)

// The queries wait in the socket before it is served, so that batches are full.
func TestBatchesGiveEachClientWhatSingleDatagramsDo(t *testing.T) {
	inner := Source{Hosts: mustHosts(t, "10.0.0.9 far.lan.test")}
	inner.Config.Zone = "lan.test"
	src := forwarding(serve(t, mustServer(t, Options{}, inner), Peers))
	src.Hosts = mustHosts(t, "10.0.0.1 a.corp.test\n"+manyAddresses("big.corp.test", 100))
	s := mustServer(t, Options{}, src)

	const clients, each = 4, 20
	replies := func(wrap func(net.PacketConn) net.PacketConn, listen string,
		host func(client int) string) (all [][]byte) {
		pc, err := net.ListenPacket("udp", listen)
		if err != nil {
			t.Fatal(err)
		}
		var conns []net.Conn
		for i := range clients {
			conns = append(conns, dial(t, "udp", fmt.Sprintf("%s:%d", host(i), pc.LocalAddr().(*net.UDPAddr).Port)))
		}
		r := rand.New(rand.NewPCG(1, 2))
		for id := range clients * each {
			request := ask(
				[]string{"a.corp.test.", "BIG.corp.test.", "no.corp.test.", "far.lan.test.", "other."}[r.IntN(5)],
				dns.TypeA,
			)
			request.Id = uint16(id)
			if r.IntN(2) == 0 {
				request.SetEdns0(uint16(r.IntN(2000)), false)
			}
			packed, _ := request.Pack()
			switch r.IntN(8) {
			case 0:
				packed = packed[:headerSize+r.IntN(len(packed)-headerSize)]
			case 1:
				_, _ = conns[id%clients].Write(packed[:r.IntN(headerSize)]) // This gets no reply.
			}
			_, _ = conns[id%clients].Write(packed)
		}
		background(t, func(ctx context.Context) error { return s.ServePacket(ctx, wrap(pc), Peers) })
		for i := range clients * each {
			reply, err := readDatagram(conns[i%clients])
			if err != nil {
				t.Fatal(err)
			}
			all = append(all, append([]byte{byte(i % clients)}, reply...))
		}
		return slices.SortedFunc(slices.Values(all), bytes.Compare)
	}
	plain := replies(func(pc net.PacketConn) net.PacketConn { return struct{ net.PacketConn }{pc} },
		"127.0.0.1:0", func(int) string { return "127.0.0.1" })
	batched := replies(func(pc net.PacketConn) net.PacketConn { return pc },
		":0", func(client int) string { return fmt.Sprint("127.0.0.", 1+client/2) })
	for i := range plain {
		if !bytes.Equal(batched[i], plain[i]) {
			t.Fatalf("got\n%x\nwant\n%x", batched[i], plain[i])
		}
	}
}
