package front_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/tailmoor/tailmoor/proxy/internal/front"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// counted counts the calls on one end of a pipe.
type counted struct {
	net.Conn
	reads, writes, deadlines int
}

func (c *counted) Read(p []byte) (int, error) {
	c.reads++
	return c.Conn.Read(p)
}

func (c *counted) Write(p []byte) (int, error) {
	c.writes++
	return c.Conn.Write(p)
}

func (c *counted) SetReadDeadline(t time.Time) error {
	c.deadlines++
	return c.Conn.SetReadDeadline(t)
}

// withPipe runs a test on a clock of its own.
func withPipe(t *testing.T, test func(t *testing.T, near *counted, far net.Conn)) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer near.Close()
		defer far.Close()
		test(t, &counted{Conn: near}, far)
	})
}

type deadlineReader interface {
	io.Reader
	SetReadDeadline(time.Time) error
}

// timeOuts moves the deadline once a second, reads whenever read says so, and
// returns when each read ended.
func timeOuts(r deadlineReader, moves []int, read []bool) (ends []time.Duration) {
	start := time.Now()
	idle := make(chan struct{}, 1)
	idle <- struct{}{}
	for i, move := range append(moves, -1) {
		deadline := time.Now().Add(time.Duration(move)*time.Second - time.Millisecond)
		if move == 0 {
			deadline = time.Time{}
		}
		_ = r.SetReadDeadline(deadline)
		synctest.Wait()
		if i < len(read) && read[i] && len(idle) > 0 {
			<-idle
			go func() {
				if _, err := r.Read(make([]byte, 1)); errors.Is(err, os.ErrDeadlineExceeded) {
					ends = append(ends, time.Since(start))
				}
				idle <- struct{}{}
			}()
		}
		time.Sleep(time.Second)
	}
	<-idle
	return ends
}

func TestReadsTimeOutWhenTheConnectionsOwnWould(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		moves := rapid.SliceOfN(rapid.IntRange(-1, 4), 12, 12).Draw(r, "moves")
		read := rapid.SliceOfN(rapid.Bool(), 12, 12).Draw(r, "read")
		var got, want []time.Duration
		withPipe(t, func(_ *testing.T, near *counted, far net.Conn) {
			got = timeOuts(front.NewReader(near), moves, read)
			want = timeOuts(far, moves, read)
		})
		if !slices.Equal(got, want) {
			r.Fatalf("reads ended at %v, want %v", got, want)
		}
	})
}

func TestAQuickRequestCostsTheConnectionOneRead(t *testing.T) {
	withPipe(t, func(t *testing.T, near *counted, far net.Conn) {
		const requests = 10
		go func() { _, _ = far.Write(make([]byte, requests)) }()
		r := front.NewReader(near)
		one := make([]byte, 1)
		for range requests { // These are the calls of net/http.
			_ = r.SetReadDeadline(time.Now().Add(time.Minute))
			if _, err := r.Read(one); err != nil {
				t.Fatal(err)
			}
			_ = r.SetReadDeadline(time.Time{})
			r.DelayRead(time.Second)
			time.AfterFunc(time.Millisecond, func() { _ = r.SetReadDeadline(time.Unix(1, 0)) })
			if _, err := r.Read(one); !errors.Is(err, os.ErrDeadlineExceeded) {
				t.Fatalf("a read that was called off gave %v", err)
			}
		}
		if near.reads != requests || near.deadlines != 1 {
			t.Errorf("%d requests took %d reads and %d deadlines", requests, near.reads, near.deadlines)
		}
	})
}

func TestAClientThatLeavesIsNoticedWhenTheLullEnds(t *testing.T) {
	withPipe(t, func(t *testing.T, near *counted, far net.Conn) {
		r := front.NewReader(near)
		start := time.Now()
		far.Close()
		r.DelayRead(time.Second)
		if _, err := r.Read(make([]byte, 1)); !errors.Is(err, io.EOF) || time.Since(start) != time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestWritesArriveInOrderAndTogether(t *testing.T) {
	for name, begin := range map[string]func(*front.Writer){
		"corked": (*front.Writer).Cork, "behind": (*front.Writer).WriteBehind,
	} {
		withPipe(t, func(t *testing.T, near *counted, far net.Conn) {
			received := make(chan []byte)
			go func() {
				time.Sleep(time.Second) // Until the writer waits.
				all, _ := io.ReadAll(far)
				received <- all
			}()
			w := front.NewWriter(near)
			begin(w)
			var sent []byte
			for i := range 50 {
				piece := bytes.Repeat([]byte{byte(i)}, 1000)
				sent = append(sent, piece...)
				if !wrote(w, piece) {
					t.Fatalf("%s: a write failed", name)
				}
			}
			if err := w.Uncork(); err != nil {
				t.Fatal(err)
			}
			near.Close()
			if got := <-received; !bytes.Equal(got, sent) || near.writes > 2 {
				t.Errorf("%s: %d bytes of %d came in %d writes", name, len(got), len(sent), near.writes)
			}
		})
	}
}

func wrote(w io.Writer, p []byte) bool {
	n, err := w.Write(p)
	return n == len(p) && err == nil
}

func TestAStalledClientHoldsUpWritesBehindOneBatch(t *testing.T) {
	withPipe(t, func(t *testing.T, near *counted, far net.Conn) {
		w := front.NewWriter(near)
		w.WriteBehind()
		time.AfterFunc(time.Second, func() { far.Close() })
		taken := 0
		for wrote(w, make([]byte, 1024)) && taken <= front.BatchSize {
			taken += 1024
		}
		if taken != front.BatchSize || wrote(w, []byte("after the gap")) {
			t.Errorf("it took %d bytes, or more after it had lost some", taken)
		}
		w.Wait()
	})
}

func TestAWriteWithADeadlineIsNotLeftBehind(t *testing.T) {
	withPipe(t, func(t *testing.T, near *counted, _ net.Conn) {
		w := front.NewWriter(near)
		start := time.Now()
		w.WriteBehind()
		wrote(w, []byte("GOAWAY"))
		_ = w.SetWriteDeadline(start.Add(time.Second))
		if _, err := w.Write(
			[]byte("alert"),
		); !errors.Is(err, os.ErrDeadlineExceeded) ||
			time.Since(start) != time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}
