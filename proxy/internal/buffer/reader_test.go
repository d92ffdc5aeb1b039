//go:build unix

package buffer

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestASilentSocketIsWaitedForWithNoBuffer(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	client, dialErr := net.Dial("tcp", l.Addr().String())
	server, err := l.Accept()
	if err := errors.Join(dialErr, err); err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	r := NewReader(server)
	_, _ = io.WriteString(client, "word")
	if data, err := r.Next(); string(data) != "word" || err != nil {
		t.Fatalf("got %q and %v", data, err)
	}
	// A deadline that has passed before the read begins shows nothing.
	for wait := time.Millisecond; r.buf != nil; wait *= 2 {
		_ = server.SetReadDeadline(time.Now().Add(wait))
		if _, err := r.Next(); !errors.Is(err, os.ErrDeadlineExceeded) || wait > 5*time.Second {
			t.Fatalf("it still has a buffer after %v: %v", wait, err)
		}
	}
	_ = server.SetReadDeadline(time.Time{})
	_ = client.(*net.TCPConn).SetLinger(0)
	client.Close()
	if _, err := r.Next(); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("a reset gives %v", err)
	}
}

type patient struct {
	io.Reader
	await func()
}

func (p patient) AwaitRead() { p.await() }

func TestAnAwaiterIsWaitedForWithNoBuffer(t *testing.T) {
	var r *Reader
	bare := 0
	r = NewReader(patient{strings.NewReader("word"), func() {
		if r.buf == nil {
			bare++
		}
	}})
	defer r.Release()
	if data, _ := r.Next(); string(data) != "word" {
		t.Errorf("got %q", data)
	}
	if _, err := r.Next(); !errors.Is(err, io.EOF) || bare != 2 {
		t.Errorf("got %v, after %d waits with no buffer", err, bare)
	}
}
