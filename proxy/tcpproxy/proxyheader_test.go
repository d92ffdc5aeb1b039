package tcpproxy_test

import (
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/internal/proxytest"
	"github.com/tailmoor/tailmoor/proxy/tcpproxy"
)

const signature = "\r\n\r\n\x00\r\nQUIT\n"

func TestThePROXYHeaderComesBeforeTheClientSpeaks(t *testing.T) {
	address := func(s string) net.Addr { return net.TCPAddrFromAddrPort(netip.MustParseAddrPort(s)) }
	v6 := "\xfd\x7a" + strings.Repeat("\x00", 13)
	for want, ends := range map[string][2]net.Addr{
		"\x21\x11\x00\x0c\x64\x40\x00\x01\x64\x40\x00\x02\x01\x02\x00\x19": {
			address("[::ffff:100.64.0.1]:258"), address("100.64.0.2:25"),
		},
		"\x21\x21\x00\x24" + v6 + "\x01" + v6 + "\x02\x01\x02\x00\x19": {
			address("[fd7a::1]:258"), address("[fd7a::2]:25"),
		},
		"": {},
	} {
		conns := make(chan net.Conn, 1)
		dest := to(tcpBackend(t, func(c *net.TCPConn) {
			conns <- c
			<-t.Context().Done()
		}))
		dest.ProxyProtocol = true
		f := forward(
			t,
			proxytest.Wrapping{
				Listener: listen(t),
				Wrap: func(c net.Conn) net.Conn {
					return proxytest.Disguised{Conn: c, Remote: ends[0], Local: ends[1]}
				},
			},
			dest,
		)
		client := dial(t, f.address)
		if want == "" {
			mentions(t, receive(t, "a record", f.records).Err, "no IP addresses")
			equal(t, "connections", len(conns), 0)
			continue
		}
		backend := receive(t, "the connection", conns)
		expect(t, backend, signature+want)
		send(client, "data")
		expect(t, backend, "data")
	}
}

func TestThePROXYProbeSpeaksForNobody(t *testing.T) {
	heard := make(chan []byte, 1)
	outcome, err := tcpproxy.ProbeProxyProtocol(t.Context(), nil, tcpBackend(t, func(c *net.TCPConn) {
		all, _ := io.ReadAll(c)
		heard <- all
	}))
	check(t, err)
	equal(t, "outcome", outcome, envelope.ProbeReachable)
	equal(t, "bytes", string(receive(t, "the probe", heard)), signature+"\x20\x00\x00\x00")
	outcome, _ = tcpproxy.ProbeProxyProtocol(t.Context(), nil, deadAddress(t))
	equal(t, "outcome", outcome, envelope.ProbeUnreachable)
}
