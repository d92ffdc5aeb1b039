package socks

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tailmoor/tailmoor/proxy/tcpproxy"
)

// Dial connects to host:port, where the host may be a name, over "tcp" or "udp".
type Dial func(ctx context.Context, network, address string) (net.Conn, error)

const (
	version = 5

	methodNone         = 0
	methodUnacceptable = 0xff

	commandConnect   = 1
	commandAssociate = 3

	addressIPv4 = 1
	addressName = 3
	addressIPv6 = 4

	replyOK          = 0
	replyFailure     = 1
	replyUnreachable = 4
	replyRefused     = 5
	replyBadCommand  = 7
	replyBadAddress  = 8

	// patience bounds the greeting and each dial. It outlasts two retries of a WireGuard handshake.
	patience = 15 * time.Second
)

var errAddressType = errors.New("unknown address type")

// Serve answers clients until ctx ends. Then it closes the listener and every connection, and waits for them.
func Serve(ctx context.Context, listener net.Listener, dial Dial) {
	var clients sync.WaitGroup
	defer clients.Wait()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		clients.Go(func() { serveClient(ctx, client, dial) })
	}
}

func serveClient(ctx context.Context, client net.Conn, dial Dial) {
	defer client.Close()
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()

	_ = client.SetDeadline(time.Now().Add(patience))
	if !greet(client) {
		return
	}
	var request [3]byte
	if _, err := io.ReadFull(client, request[:]); err != nil || request[0] != version {
		return
	}
	target, err := readAddress(client)
	_ = client.SetDeadline(time.Time{})
	switch {
	case err != nil:
		reply(client, replyBadAddress, netip.AddrPort{})
	case request[1] == commandConnect:
		connect(ctx, client, target, dial)
	case request[1] == commandAssociate:
		associate(ctx, client, dial)
	default:
		reply(client, replyBadCommand, netip.AddrPort{})
	}
}

func greet(client net.Conn) bool {
	var first [1]byte
	if _, err := io.ReadFull(client, first[:]); err != nil || first[0] != version {
		return false
	}
	methods, err := readCounted(client)
	if err != nil || !slices.Contains(methods, methodNone) {
		_, _ = client.Write([]byte{version, methodUnacceptable})
		return false
	}
	_, err = client.Write([]byte{version, methodNone})
	return err == nil
}

func connect(ctx context.Context, client net.Conn, target string, dial Dial) {
	dialCtx, cancel := context.WithTimeout(ctx, patience)
	remote, err := dial(dialCtx, "tcp", target)
	cancel()
	switch {
	case err == nil:
		defer remote.Close()
		reply(client, replyOK, netip.AddrPort{})
		_, _, _ = tcpproxy.Splice(ctx, client, remote) // The client sees how it ended.
	case strings.Contains(err.Error(), "refused"): // The userspace TCP stack has no errno to compare with.
		reply(client, replyRefused, netip.AddrPort{})
	default:
		reply(client, replyUnreachable, netip.AddrPort{})
	}
}

// reply ignores a failed write, which the next use of the connection will meet again.
func reply(client net.Conn, code byte, bound netip.AddrPort) {
	var addr [4]byte
	if bound.Addr().Is4() {
		addr = bound.Addr().As4()
	}
	message := append([]byte{version, code, 0, addressIPv4}, addr[:]...)
	_, _ = client.Write(binary.BigEndian.AppendUint16(message, bound.Port()))
}

func readN(r io.Reader, n int) ([]byte, error) {
	data := make([]byte, n)
	_, err := io.ReadFull(r, data)
	return data, err
}

// readCounted reads a length of one byte, and then that many bytes.
func readCounted(r io.Reader) ([]byte, error) {
	length, err := readN(r, 1)
	if err != nil {
		return nil, err
	}
	return readN(r, int(length[0]))
}

// readAddress reads an address type, an address and a port, and returns host:port.
func readAddress(r io.Reader) (string, error) {
	kind, err := readN(r, 1)
	if err != nil {
		return "", err
	}
	var host []byte
	switch kind[0] {
	case addressIPv4:
		host, err = readN(r, net.IPv4len)
	case addressIPv6:
		host, err = readN(r, net.IPv6len)
	case addressName:
		host, err = readCounted(r)
	default:
		err = errAddressType
	}
	if err != nil {
		return "", err
	}
	if kind[0] != addressName {
		host = []byte(net.IP(host).String())
	}
	port, err := readN(r, 2)
	return net.JoinHostPort(string(host), strconv.Itoa(int(binary.BigEndian.Uint16(port)))), err
}
