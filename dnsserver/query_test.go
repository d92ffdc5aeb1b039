package dnsserver

import (
	"context"
	"net"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/miekg/dns"
	"pgregory.net/rapid"
)

func TestOddRequests(t *testing.T) {
	address := serve(t, mustServer(t, Options{}, example(t)), Peers)
	for name, c := range map[string]struct {
		change func(*dns.Msg)
		want   int
	}{
		"chaos class":   {func(m *dns.Msg) { m.Question[0].Qclass = dns.ClassCHAOS }, dns.RcodeRefused},
		"AXFR":          {func(m *dns.Msg) { m.Question[0].Qtype = dns.TypeAXFR }, dns.RcodeRefused},
		"IXFR":          {func(m *dns.Msg) { m.Question[0].Qtype = dns.TypeIXFR }, dns.RcodeRefused},
		"update":        {func(m *dns.Msg) { m.Opcode = dns.OpcodeUpdate }, dns.RcodeNotImplemented},
		"notify":        {func(m *dns.Msg) { m.Opcode = dns.OpcodeNotify }, dns.RcodeNotImplemented},
		"no question":   {func(m *dns.Msg) { m.Question = nil }, dns.RcodeFormatError},
		"two questions": {func(m *dns.Msg) { m.Question = append(m.Question, m.Question[0]) }, dns.RcodeFormatError},
		"two OPTs":      {func(m *dns.Msg) { m.SetEdns0(1232, false).SetEdns0(1232, false) }, dns.RcodeFormatError},
		"EDNS 1":        {func(m *dns.Msg) { m.SetEdns0(1232, false).IsEdns0().SetVersion(1) }, dns.RcodeBadVers},
	} {
		request := ask("corp.test.", dns.TypeA)
		c.change(request)
		reply := exchange(t, "tcp", address, request)
		if reply.Rcode != c.want || len(reply.Answer) > 0 || reply.Opcode != request.Opcode {
			t.Errorf("%s: got\n%v", name, reply)
		}
	}
}

func TestEDNSIsAnsweredOnlyWhenAskedAndOptionsAreNotEchoed(t *testing.T) {
	address := serve(t, mustServer(t, Options{}, example(t)), Peers)
	if reply := exchange(t, "udp", address, ask("corp.test.", dns.TypeA)); reply.IsEdns0() != nil {
		t.Errorf("got\n%v", reply)
	}
	request := ask("corp.test.", dns.TypeA).SetEdns0(4096, true)
	request.IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_LOCAL{Code: 65001, Data: []byte("x")}}
	opt := exchange(t, "udp", address, request).IsEdns0()
	if opt == nil || opt.UDPSize() != 1232 || !opt.Do() || opt.Version() != 0 || len(opt.Option) > 0 {
		t.Errorf("got %v", opt)
	}
}

func TestBigAnswersFitUDPAndAreWholeOverTCP(t *testing.T) {
	const count = 300
	inner := Source{Hosts: mustHosts(t, manyAddresses("big.lan.test", count))}
	inner.Config.Zone = "lan.test"
	src := forwarding(serve(t, mustServer(t, Options{}, inner), Peers))
	src.Hosts = mustHosts(t, manyAddresses("big.corp.test", count))
	address := serve(t, mustServer(t, Options{}, src), Peers)
	for _, name := range []string{"big.corp.test.", "big.lan.test."} {
		for offered, limit := range map[uint16]int{0: 512, 100: 512, 800: 800, 4096: 1232} {
			request := ask(name, dns.TypeA)
			if offered > 0 {
				request.SetEdns0(offered, false)
			}
			conn := dial(t, "udp", address)
			packed, _ := request.Pack()
			_, _ = conn.Write(packed)
			message, err := readDatagram(conn)
			var reply dns.Msg
			if err != nil || reply.Unpack(message) != nil || !reply.Truncated || len(message) > limit ||
				len(message) < limit-32 {
				t.Errorf(
					"%s offering %d: %d bytes, truncated %t, error %v",
					name,
					offered,
					len(message),
					reply.Truncated,
					err,
				)
			}
		}
		if reply := exchange(t, "tcp", address, ask(name, dns.TypeA)); reply.Truncated || len(reply.Answer) != count {
			t.Errorf("%s over TCP: %d records, truncated %t", name, len(reply.Answer), reply.Truncated)
		}
	}
}

func dial(t *testing.T, network, address string) net.Conn {
	t.Helper()
	conn, err := net.Dial(network, address)
	if err != nil {
		t.Fatal(err)
	}
	_ = conn.SetDeadline(time.Now().Add(patience))
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestDamagedQueriesGetAWellFormedReplyAndResponsesNone(t *testing.T) {
	sess := session{server: mustServer(t, Options{}, example(t))}
	good, _ := ask("www.corp.test.", dns.TypeA).SetEdns0(1232, true).Pack()
	rapid.Check(t, func(rt *rapid.T) {
		message := append([]byte(nil), good[:rapid.IntRange(1, len(good)).Draw(rt, "length")]...)
		for range rapid.IntRange(0, 3).Draw(rt, "changes") {
			message[rapid.IntRange(0, len(message)-1).Draw(rt, "at")] = rapid.Byte().Draw(rt, "byte")
		}
		replied := false
		sess.handle(t.Context(), message, func(packed []byte) {
			replied = true
			var reply dns.Msg
			if err := reply.Unpack(packed); err != nil || !reply.Response || string(packed[:2]) != string(message[:2]) {
				rt.Fatalf("reply %x: %v", packed, err)
			}
		})
		if isQuery := len(message) >= headerSize && message[2] < 0x80; replied != isQuery {
			rt.Fatalf("replied %t to %x", replied, message)
		}
	})
}

func TestAReplyComesFromTheAddressThatWasAsked(t *testing.T) {
	pc, err := net.ListenPacket("udp", ":0")
	if err != nil {
		t.Fatal(err)
	}
	s := mustServer(t, Options{}, example(t))
	background(t, func(ctx context.Context) error { return s.ServePacket(ctx, pc, Peers) })
	address := "127.0.0.2:" + strconv.Itoa(pc.LocalAddr().(*net.UDPAddr).Port)
	if reply := exchange(t, "udp", address, ask("corp.test.", dns.TypeA)); len(reply.Answer) != 1 {
		t.Errorf("got %s", describe(reply))
	}
}

func TestAFlowIsAnsweredObservedAndClosedWhenIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		records := make(chan QueryRecord, 2)
		s := mustServer(t, Options{Observe: func(r QueryRecord) { records <- r }}, example(t))
		client, flow := net.Pipe()
		_ = client.SetDeadline(time.Now().Add(patience))
		background(t, func(ctx context.Context) error {
			s.ServeFlow(ctx, flow, Local)
			return nil
		})
		for name, want := range map[string]QueryRecord{
			"gone.alias.test.": {Zone: "alias.test", View: Local, Rcode: dns.RcodeNameError},
			"other.example.":   {View: Local, Rcode: dns.RcodeRefused},
		} {
			packed, _ := ask(name, dns.TypeA).Pack()
			_, _ = client.Write(packed)
			if _, err := readDatagram(client); err != nil {
				t.Fatal(err)
			}
			if got := <-records; got != want {
				t.Errorf("observed %+v, want %+v", got, want)
			}
		}
		if _, err := readDatagram(client); err == nil || err.Error() != "EOF" {
			t.Errorf("an idle flow gave %v, want EOF", err)
		}
	})
}

func TestAStalledTCPClientIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := mustServer(t, Options{}, example(t))
		client, stream := net.Pipe()
		_ = client.SetDeadline(time.Now().Add(patience))
		background(t, func(ctx context.Context) error {
			s.ServeStream(ctx, stream, Peers)
			return nil
		})
		_, _ = client.Write([]byte{0, 40, 1})
		if _, err := readFrame(client, dns.MaxMsgSize); err == nil || err.Error() != "EOF" {
			t.Errorf("got %v, want EOF", err)
		}
	})
}
