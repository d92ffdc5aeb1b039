//go:build e2e

package netns

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"github.com/tailmoor/tailmoor/test/netns"
	"github.com/tailmoor/tailmoor/test/stock"
)

// client is a host whose kernel reaches the tailnet through tailscaled.
type client struct{ *netns.Namespace }

func (w *world) startTailscaled() client {
	host, _ := w.member()
	stock.Start(w.t, w.Tailnet, host, "demo", "laptop")
	return client{host}
}

func (c client) dial(network, host, port string, limit time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	conn, err := c.Dial(ctx, network, net.JoinHostPort(host, port))
	if err == nil {
		err = conn.SetDeadline(time.Now().Add(limit))
	}
	return conn, err
}

// echo sends size bytes to port 7, and expects them back. Over TCP it closes its
// write side first.
func (c client) echo(network, host string, size int) error {
	conn, err := c.dial(network, host, "7", 5*time.Second)
	if err != nil {
		return err
	}
	defer conn.Close()
	sent := bytes.Repeat([]byte("x"), size)
	got := make([]byte, size)
	if _, err := conn.Write(sent); err != nil {
		return err
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.CloseWrite()
	}
	if _, err := io.ReadFull(conn, got); err != nil || !bytes.Equal(got, sent) {
		return fmt.Errorf("%d bytes over %s to %s did not come back: %w", size, network, host, err)
	}
	return nil
}

// ping sends one echo request from a raw socket. Its data has an odd length,
// which is the harder case for a checksum.
func (c client) ping(host string, limit time.Duration) error {
	network := "ip4:icmp"
	var request, reply icmp.Type = ipv4.ICMPTypeEcho, ipv4.ICMPTypeEchoReply
	if netip.MustParseAddr(host).Is6() {
		network = "ip6:ipv6-icmp"
		request = ipv6.ICMPTypeEchoRequest
		reply = ipv6.ICMPTypeEchoReply
	}
	conn := must(c.ListenPacket(network, ""))
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(limit))
	sent := must((&icmp.Message{Type: request, Body: &icmp.Echo{ID: 7, Seq: 9, Data: []byte("hello")}}).Marshal(nil))
	if _, err := conn.WriteTo(sent, &net.IPAddr{IP: net.ParseIP(host)}); err != nil {
		return err
	}
	for buf := make([]byte, 1500); ; {
		n, from, err := conn.ReadFrom(buf)
		if err != nil {
			return fmt.Errorf("ping %s: %w", host, err)
		}
		message, err := icmp.ParseMessage(reply.Protocol(), buf[:n])
		if err == nil && message.Type == reply && from.String() == host && bytes.Equal(buf[4:n], sent[4:]) {
			return nil
		}
	}
}

func (c client) dig(want string, args ...string) error {
	output, err := c.Command("dig", append([]string{"-r", "+time=2", "+tries=1"}, args...)...).CombinedOutput()
	if err != nil || !strings.Contains(string(output), want) {
		return fmt.Errorf("dig %v does not show %q (%s)\n%s", args, want, fmt.Sprint(err), output)
	}
	return nil
}
