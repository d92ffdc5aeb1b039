//go:build unix

package buffer

import (
	"errors"
	"io"
	"net"
	"os"
	"slices"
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

// records returns one of its pieces, or a part of one, at a time, as TLS does.
type records struct {
	pieces []int
	// offered has the sizes of the buffers that it was given.
	offered []int
}

func (r *records) Read(p []byte) (int, error) {
	r.offered = append(r.offered, len(p))
	if len(r.pieces) == 0 {
		return 0, io.EOF
	}
	n := min(len(p), r.pieces[0])
	r.pieces[0] -= n
	if r.pieces[0] == 0 {
		r.pieces = r.pieces[1:]
	}
	return n, nil
}

func TestAnyOtherStreamGetsALargeBufferOnlyWhileMoreIsLikely(t *testing.T) {
	src := &records{pieces: []int{10, waitingSize + 1, waitingSize, fullRecord, 10}}
	r := NewReader(src)
	for _, err := r.Next(); err == nil; {
		_, err = r.Next()
	}
	want := []int{waitingSize, waitingSize, smallSize, waitingSize, smallSize, smallSize, waitingSize}
	if !slices.Equal(src.offered, want) || r.buf != nil {
		t.Errorf("it read with buffers of %v, want %v", src.offered, want)
	}
}
