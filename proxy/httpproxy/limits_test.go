package httpproxy_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/tailmoor/tailmoor/proxy/httpproxy"
)

// framed is an HTTP/2 connection on which a test writes the frames itself.
type framed struct {
	*http2.Framer
	t       *testing.T
	block   bytes.Buffer
	encoder *hpack.Encoder
	// next is the id of the next stream.
	next     uint32
	settings map[http2.SettingID]uint32
}

func (r *rig) framed(t *testing.T) *framed {
	return newFramed(t, dial(t, r.address))
}

func newFramed(t *testing.T, raw net.Conn) *framed {
	c := tls.Client(raw, &tls.Config{RootCAs: frontCA.Pool(), ServerName: hostA, NextProtos: []string{"h2"}})
	f := &framed{Framer: http2.NewFramer(c, c), t: t, next: 1, settings: map[http2.SettingID]uint32{}}
	f.encoder = hpack.NewEncoder(&f.block)
	f.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	send(c, http2.ClientPreface)
	check(t, f.WriteSettings())
	check(t, await[*http2.SettingsFrame](f).ForeachSetting(func(s http2.Setting) error {
		f.settings[s.ID] = s.Val
		return nil
	}))
	check(t, f.WriteSettingsAck())
	return f
}

// await passes over frames of other types.
func await[T http2.Frame](f *framed) T {
	f.t.Helper()
	for {
		frame, err := f.ReadFrame()
		check(f.t, err)
		if wanted, ok := frame.(T); ok {
			return wanted
		}
	}
}

func (f *framed) encode(fields ...string) []byte {
	f.block.Reset()
	for i := 0; i < len(fields); i += 2 {
		check(f.t, f.encoder.WriteField(hpack.HeaderField{Name: fields[i], Value: fields[i+1]}))
	}
	return f.block.Bytes()
}

// begin opens a stream. If its headers are whole, so is the request.
func (f *framed) begin(path string, whole bool, more ...string) (id uint32, err error) {
	id = f.next
	f.next += 2
	block := f.encode(
		append([]string{":method", "GET", ":scheme", "https", ":authority", hostA, ":path", path}, more...)...)
	return id, f.WriteHeaders(
		http2.HeadersFrameParam{StreamID: id, BlockFragment: block, EndStream: true, EndHeaders: whole},
	)
}

func (f *framed) get(path string, more ...string) uint32 {
	f.t.Helper()
	id, err := f.begin(path, true, more...)
	check(f.t, err)
	return id
}

func TestRequestHeadersAreBounded(t *testing.T) {
	r := newRig(t, target(hostA, endlessBackend(t).address))
	overBoth(t, func(t *testing.T, major int) {
		req := request(t, http.MethodGet, hostA, "/", nil)
		req.Header.Set("Authorization", strings.Repeat("k", 250<<10))
		equal(t, "status for 250 KiB", start(t, r.client(major), req).StatusCode, http.StatusOK)
	})

	w := r.wire(t)
	go w.head("GET / HTTP/1.1", "Cookie: "+strings.Repeat("c", 270<<10))
	equal(t, "status in HTTP/1.1", w.response().StatusCode, http.StatusRequestHeaderFieldsTooLarge)

	// The table makes a megabyte of these few bytes.
	var repeated []string
	for value := strings.Repeat("c", 2000); len(repeated) < 1000; {
		repeated = append(repeated, "cookie", value)
	}
	f := r.framed(t)
	f.get("/", repeated...)
	equal(t, "status in HTTP/2", await[*http2.MetaHeadersFrame](f).PseudoValue("status"), "431")
}

func TestAStreamPastTheLimitIsResetAndTheOthersGoOn(t *testing.T) {
	address, heads := cannedBackend(t, "")
	f := newRig(t, target(hostA, address)).framed(t)
	equal(t, "the announced limit", f.settings[http2.SettingMaxConcurrentStreams], 250)
	for range 250 {
		f.get("/")
		receive(t, "a request", heads)
	}
	surplus := f.get("/")
	equal(t, "the stream that is reset", await[*http2.RSTStreamFrame](f).StreamID, surplus)
	equal(t, "further requests at the backend", len(heads), 0)
	check(t, f.WritePing(false, [8]byte{1}))
	equal(t, "the answer to a ping", await[*http2.PingFrame](f).Data, [8]byte{1})
}

func TestAClientThatKeepsCancellingIsSentAwayAndItsOpenStreamFinishes(t *testing.T) {
	const batch = 50
	address, _ := cannedBackend(t, emptyOK)
	dialling := make(chan struct{})
	finish := make(chan struct{})
	firstDial := sync.OnceFunc(func() { close(dialling) })
	r := newRigWith(t, httpproxy.Options{Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		firstDial()
		select {
		case <-finish:
			return new(net.Dialer).DialContext(ctx, network, address)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}}, target(hostA, address))
	f := r.framed(t)
	kept := f.get("/")
	receive(t, "the first dial", dialling)

	cancelled := 0
	for sentAway := false; !sentAway; cancelled += batch {
		if cancelled > 20_000 {
			t.Fatal("there was no GOAWAY")
		}
		for range batch {
			check(t, f.WriteRSTStream(f.get("/"), http2.ErrCodeCancel))
		}
		// Waiting keeps below the library's own bound, which is on queued requests.
		check(t, f.WritePing(false, [8]byte{}))
		for answered := false; !answered; {
			frame, err := f.ReadFrame()
			check(t, err)
			answered = frame.Header().Type == http2.FramePing
			if away, ok := frame.(*http2.GoAwayFrame); ok {
				sentAway = true
				equal(t, "the GOAWAY's code", away.ErrCode, http2.ErrCodeNo)
			}
		}
	}
	if cancelled < 1000 {
		t.Errorf("sent away after %d cancellations", cancelled)
	}
	close(finish)
	equal(t, "the stream that is answered", await[*http2.MetaHeadersFrame](f).StreamID, kept)
}

// narrowListener keeps the kernel from taking megabytes off the server's hands.
type narrowListener struct{ net.Listener }

func (l narrowListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return c, errors.Join(c.(*net.TCPConn).SetWriteBuffer(4096), c.(*net.TCPConn).SetReadBuffer(128<<10))
}

// Each flood is of frames that the server must answer or keep, from a client that
// does not read.
func TestAFloodOfFramesEndsItsConnectionAlone(t *testing.T) {
	r := newRig(t, target(hostA, endlessBackend(t).address))
	l := narrowListener{listen(t)}
	r.address = l.Addr().String()
	go func() { _ = r.Serve(l, 443) }()
	bystander := r.client(2)
	for name, flood := range map[string]func(f *framed, round int) error{
		"pings": func(f *framed, _ int) error { return f.WritePing(false, [8]byte{}) },
		"headers without end": func(f *framed, round int) error {
			if round == 0 {
				_, err := f.begin("/", false)
				return err
			}
			return f.WriteContinuation(1, false, f.encode("x", strings.Repeat("x", 5000)))
		},
		"frames too large": func(f *framed, _ int) error {
			return f.WriteRawFrame(0xff, 0, 0, make([]byte, f.settings[http2.SettingMaxFrameSize]+1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := r.framed(t)
			before := liveBytes()
			var err error
			for round := 0; err == nil; round++ {
				err = flood(f, round)
			}
			if errors.Is(err, os.ErrDeadlineExceeded) {
				t.Error("the connection was kept")
			}
			if grown := liveBytes() - before; grown > 4<<20 {
				t.Errorf("the flood left %d KiB behind", grown>>10)
			}
			expectGet(t, bystander, hostA, http.StatusOK, "ok")
		})
	}
}

func TestSlowReadersAndWritersHoldLittleAndStarveNobody(t *testing.T) {
	const each = 8
	b := endlessBackend(t)
	r := newRig(t, target(hostA, b.address))
	before := liveBytes()
	shared := r.framed(t)
	for range each {
		r.wire(t).head("GET /endless HTTP/1.1")
		r.wire(t).head("POST / HTTP/1.1", "Content-Length: 1000")
		send(r.wire(t), "GET / HTTP/1.1\r\nHost: ")
		// The client never widens these streams' windows.
		shared.get("/endless")
	}
	eventually(t, "the slow requests are at the backend", func() bool { return b.open.Load() == 3*each })
	overBoth(t, func(t *testing.T, major int) { expectGet(t, r.client(major), hostA, http.StatusOK, "ok") })

	// Nor do stalled streams hold up one beside them.
	check(t, shared.WriteWindowUpdate(0, 1<<20))
	for id := shared.get("/"); ; {
		if data := await[*http2.DataFrame](shared); data.StreamID == id {
			equal(t, "the body beside stalled streams", string(data.Data()), "ok")
			break
		}
	}
	// This counts the clients and the backend too.
	if held := (liveBytes() - before) / (4 * each); held > 512<<10 {
		t.Errorf("a slow client holds %d KiB", held>>10)
	}
}
