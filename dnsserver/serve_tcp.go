package dnsserver

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

const (
	// streamIdle bounds the wait for a whole query, and for a client to take an answer.
	streamIdle = 10 * time.Second
	// maxStreams bounds the connections of one listener.
	maxStreams = 1024
	// acceptPause is the wait after a failed Accept, as when descriptors run out.
	acceptPause = 100 * time.Millisecond
)

// ServeListener answers the connections of l until ctx ends, when it returns
// nil, or until l is closed. It closes l, and waits for its connections.
func (s *Server) ServeListener(ctx context.Context, l net.Listener, view View) error {
	clients := shares{byClient: map[string]int{}}
	var streams sync.WaitGroup
	defer streams.Wait()
	defer l.Close()
	defer context.AfterFunc(ctx, func() { l.Close() })()
	for ctx.Err() == nil {
		switch conn, err := l.Accept(); {
		case err == nil:
			if leave := clients.enter(conn.RemoteAddr()); leave == nil {
				conn.Close()
			} else {
				streams.Go(func() {
					defer leave()
					s.ServeStream(ctx, conn, view)
				})
			}
		case errors.Is(err, net.ErrClosed) && ctx.Err() == nil:
			return fmt.Errorf("accepting DNS connections on %s: %w", l.Addr(), err)
		default:
			select {
			case <-ctx.Done():
			case <-time.After(acceptPause):
			}
		}
	}
	return nil
}

// shares counts a listener's connections. A client gets another only while it has
// fewer than are free, so that it cannot keep the others out.
type shares struct {
	mu       sync.Mutex
	open     int
	byClient map[string]int
}

// enter returns nil if the client has its share.
func (s *shares) enter(address net.Addr) (leave func()) {
	client, _, _ := net.SplitHostPort(fmt.Sprint(address)) // Those without a host are one client.
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byClient[client] >= maxStreams-s.open {
		return nil
	}
	s.open++
	s.byClient[client]++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.open--
		s.byClient[client]--
		if s.byClient[client] == 0 {
			delete(s.byClient, client)
		}
	}
}

// ServeStream answers the queries of one TCP connection, a slow one holding up
// no other. It closes conn when ctx ends, or the client is done or idle.
func (s *Server) ServeStream(ctx context.Context, conn net.Conn, view View) {
	sess := session{server: s, view: view, tcp: true}
	defer conn.Close()
	defer sess.forwards.Wait()
	defer context.AfterFunc(ctx, func() { _ = conn.SetReadDeadline(time.Now()) })()
	var writing sync.Mutex
	reply := func(message []byte) {
		writing.Lock()
		defer writing.Unlock()
		if conn.SetWriteDeadline(time.Now().Add(streamIdle)) != nil || writeFrame(conn, message) != nil {
			// Whatever followed half a message would be misread.
			conn.Close()
		}
	}
	for extend(ctx, conn, streamIdle) == nil {
		message, err := readFrame(conn, maxDatagram)
		if err != nil {
			return
		}
		sess.handle(ctx, message, reply)
	}
}

// readFrame reads a message after its length, and like a datagram cuts it to limit.
// Unlike dns.Conn, it does not guess the transport from the type of the connection.
func readFrame(r io.Reader, limit int) ([]byte, error) {
	var length [2]byte
	if _, err := io.ReadFull(r, length[:]); err != nil {
		return nil, err
	}
	size := int(binary.BigEndian.Uint16(length[:]))
	message := make([]byte, min(size, limit))
	_, err := io.ReadFull(r, message)
	if err == nil && size > limit {
		_, err = io.CopyN(io.Discard, r, int64(size-limit))
	}
	return message, err
}

func writeFrame(w io.Writer, message []byte) error {
	frame := binary.BigEndian.AppendUint16(make([]byte, 0, 2+len(message)), uint16(len(message)))
	_, err := w.Write(append(frame, message...))
	return err
}
