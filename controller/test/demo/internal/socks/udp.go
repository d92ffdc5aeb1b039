package socks

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
)

const (
	maxDatagram = 64 << 10
	// maxFlows bounds the destinations of one association.
	maxFlows = 256
	// plainHeader starts a datagram that is not a fragment.
	plainHeader = "\x00\x00\x00"
)

// associate relays the client's datagrams for as long as its TCP connection lasts.
func associate(ctx context.Context, client net.Conn, dial Dial) {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		reply(client, replyFailure, netip.AddrPort{})
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	var relay sync.WaitGroup
	relay.Go(func() { relayDatagrams(ctx, socket, dial) })

	reply(client, replyOK, netip.MustParseAddrPort(socket.LocalAddr().String()))
	_, _ = io.Copy(io.Discard, client)
	cancel()
	_ = socket.Close()
	relay.Wait()
}

func relayDatagrams(ctx context.Context, socket net.PacketConn, dial Dial) {
	var answers sync.WaitGroup
	flows := map[[2]string]net.Conn{} // by sender and destination
	defer func() {
		for _, flow := range flows {
			_ = flow.Close()
		}
		answers.Wait()
	}()
	buffer := make([]byte, maxDatagram)
	for {
		n, sender, err := socket.ReadFrom(buffer)
		if err != nil {
			return
		}
		rest, ok := bytes.CutPrefix(buffer[:n], []byte(plainHeader))
		payload := bytes.NewBuffer(rest)
		target, err := readAddress(payload)
		if !ok || err != nil {
			continue
		}
		key := [2]string{sender.String(), target}
		if flows[key] == nil {
			if len(flows) == maxFlows {
				continue
			}
			dialCtx, cancel := context.WithTimeout(ctx, patience)
			flow, err := dial(dialCtx, "udp", target)
			cancel()
			if err != nil {
				continue
			}
			flows[key] = flow
			header := slices.Clone(buffer[:n-payload.Len()])
			answers.Go(func() { relayAnswers(flow, socket, sender, header) })
		}
		_, _ = flows[key].Write(payload.Bytes()) // UDP promises nothing.
	}
}

func relayAnswers(flow net.Conn, socket net.PacketConn, to net.Addr, header []byte) {
	buffer := slices.Concat(header, make([]byte, maxDatagram))
	for {
		n, err := flow.Read(buffer[len(header):])
		if err != nil {
			return
		}
		_, _ = socket.WriteTo(buffer[:len(header)+n], to)
	}
}
