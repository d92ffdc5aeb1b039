package dnsserver

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/tailmoor/tailmoor/envelope"
)

// answerTo hands a message to the server as a socket would, and returns the reply.
func answerTo(t *testing.T, s *Server, tcp bool, message []byte) (packed []byte, reply *dns.Msg) {
	sess := session{server: s, view: Peers, tcp: tcp}
	sess.handle(t.Context(), message, func(sent []byte) { packed = bytes.Clone(sent) })
	sess.forwards.Wait()
	if packed == nil {
		return nil, nil
	}
	reply = new(dns.Msg)
	if err := reply.Unpack(packed); err != nil {
		t.Fatalf("the reply %q is malformed: %v", packed, err)
	}
	return packed, reply
}

func mustPack(t testing.TB, m *dns.Msg) []byte {
	packed, err := m.Pack()
	if err != nil {
		t.Fatal(err)
	}
	return packed
}

func FuzzEveryNameOfAHostsFileIsServed(f *testing.F) {
	f.Add(
		"\ufeff10.0.0.1 A.corp.test. b.a.corp.test # c\r\nfd00::1%eth0\ta.corp.test corp.test other.example\n"+
			"::ffff:10.0.0.1 a.corp.test",
		"a.corp.test",
	)
	f.Add("10.0.0.1 ns.corp.test x.y.alias.test\r10.0.0.2 _s.y.alias.test", "y.alias.test")
	f.Fuzz(func(t *testing.T, text, alias string) {
		hosts, err := ParseHosts([]byte(text), 0)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "line ") || strings.ContainsAny(err.Error(), "\r\n") {
				t.Fatalf("the error is %q", err)
			}
			return
		}
		s := New(Options{})
		if s.Update(Source{Config: envelope.DNS{Zone: "corp.test", AliasZones: []string{alias}}, Hosts: hosts}) != nil {
			return
		}
		for name, addresses := range hosts.addresses {
			var got, want []string
			if dns.IsSubDomain("corp.test.", name) || dns.IsSubDomain(dns.Fqdn(alias), name) {
				for _, address := range addresses {
					want = append(want, address.String())
				}
			}
			for _, qtype := range []uint16{dns.TypeA, dns.TypeAAAA} {
				_, reply := answerTo(t, s, true, mustPack(t, ask(strings.ToUpper(name), qtype)))
				for _, record := range reply.Answer {
					got = append(got, fmt.Sprint(addr(dns.Field(record, 1))))
				}
			}
			slices.Sort(got)
			if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
				t.Fatalf("%s has %q, want %q", name, got, want)
			}
		}
	})
}

func FuzzEveryQueryGetsAReplyThatFits(f *testing.F) {
	src := example(f)
	src.Hosts = mustHosts(f, manyAddresses("big.corp.test", 100))
	src.Config.WildcardAddress = addr("10.0.0.9")
	s := mustServer(f, Options{}, src)
	for _, name := range []string{
		"big.corp.test.", "WWW.corp.test.", "ping.corp.test.", `a\.b\000.corp.test.`, "erp.pods.corp.test.", ".",
	} {
		f.Add(mustPack(f, ask(name, dns.TypeA)), false)
		f.Add(mustPack(f, ask(name, dns.TypeANY).SetEdns0(4096, true)), true)
	}
	f.Fuzz(func(t *testing.T, message []byte, tcp bool) {
		packed, reply := answerTo(t, s, tcp, message)
		if isQuery := len(message) >= headerSize && message[2]&0x80 == 0; isQuery != (reply != nil) {
			t.Fatalf("the reply is %v", reply)
		} else if !isQuery {
			return
		}
		var request dns.Msg
		room := dns.MinMsgSize
		if request.Unpack(message) == nil && request.IsEdns0() != nil {
			room = maxUDPSize
		}
		if !reply.Response || !bytes.Equal(packed[:2], message[:2]) || !tcp && len(packed) > room {
			t.Fatalf("%d bytes: %v", len(packed), reply)
		}
		if len(reply.Answer) > 0 &&
			(reply.Question[0] != request.Question[0] || reply.Answer[0].Header().Name != request.Question[0].Name) {
			t.Fatalf("%v\nanswers another question than\n%v", reply, &request)
		}
		if strings.Contains(reply.String(), "\t10.96.0.1\n") {
			t.Fatalf("a peer is shown a local host: %v", reply)
		}
	})
}

func FuzzWhateverAnUpstreamSaysTheClientGetsAReplyThatFits(f *testing.F) {
	request := ask("Host.lan.test.", dns.TypeA)
	for _, record := range []string{
		"host.lan.test. A 10.0.0.1", "host.lan.test. CNAME x.example.", `lan.test. TXT "a"`,
		"lan.test. HTTPS 1 . alpn=h2",
	} {
		rr, err := dns.NewRR(record)
		if err != nil {
			f.Fatal(err)
		}
		said := new(dns.Msg).SetReply(request).SetEdns0(maxUDPSize, false)
		said.Answer = slices.Repeat([]dns.RR{rr}, 3)
		said.Ns = []dns.RR{rr}
		f.Add(mustPack(f, said)[2:])
	}
	f.Fuzz(func(t *testing.T, afterID []byte) {
		s := mustServer(t, Options{Dial: func(_ context.Context, network, _ string) (net.Conn, error) {
			near, far := net.Pipe()
			go func() {
				defer far.Close()
				asked := make([]byte, maxDatagram)
				if _, err := far.Read(asked); err == nil && network == "udp" {
					_, _ = far.Write(append(asked[:2], afterID...))
				} else if err == nil {
					_ = writeFrame(far, append(asked[2:4], afterID...))
				}
			}()
			return near, nil
		}}, forwarding("192.0.2.1"))
		packed, reply := answerTo(t, s, false, mustPack(t, request))
		if len(packed) > dns.MinMsgSize || reply.Id != request.Id || !slices.Equal(reply.Question, request.Question) ||
			reply.IsEdns0() != nil {
			t.Fatalf("%d bytes: %v", len(packed), reply)
		}
		if !slices.Contains([]int{dns.RcodeSuccess, dns.RcodeNameError, dns.RcodeServerFailure}, reply.Rcode) {
			t.Fatalf("the code is passed on: %v", reply)
		}
	})
}
