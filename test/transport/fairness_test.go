//go:build e2e && linux

package transport

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/sync/errgroup"

	"github.com/tailmoor/tailmoor/test/netns"
)

// startDownload asks for more than will ever be read.
func startDownload(t testing.TB, conn net.Conn) {
	check(t, binary.Write(conn, binary.BigEndian, transfer{Down: 1 << 40}))
}

// socketMiB is what the kernel holds in the receive queues of the connections to a port.
func (h *host) socketMiB(port int) (total int) {
	sockets := must(h.Command("ss", "-Htmn", fmt.Sprint("dport = :", port)).Output())
	for _, match := range regexp.MustCompile(`skmem:\(r(\d+)`).FindAllSubmatch(sockets, -1) {
		total += must(strconv.Atoi(string(match[1])))
	}
	return total / mib
}

func TestPausedDownloadsHoldLittleInTheKernelAndAreCounted(t *testing.T) {
	w := newWorld(t)
	ingress := w.startIngress(w.newHost())
	laptop := w.startPeer(w.newHost(), ingress.addresses[0])
	for _, conn := range laptop.idleConnections(ingress.addresses[0], 100) {
		startDownload(t, conn)
		check(t, readPattern(conn, 2*mib))
	}
	eventually(t, func() error {
		held := ingress.socketMiB(transferPort)
		counted := ingress.metric("socket_memory_bytes") / mib
		if held < 5 || held > 64 || counted < held {
			return fmt.Errorf("the sockets hold %d MiB, and the agent counts %d", held, counted)
		}
		t.Logf("the sockets hold %d MiB, and the process has peaked at %d", held, ingress.peakMiB())
		return nil
	})
	if cut := ingress.metric("quota_shed_total"); cut > 0 {
		t.Errorf("%d connections were cut", cut)
	}
}

// BenchmarkSlowReaders reports one peer's speed beside 30 slow readers of another, over its speed alone.
func BenchmarkSlowReaders(b *testing.B) {
	w := newWorld(b)
	ingress := w.startIngress(w.newHost()).addresses[0]
	slow := w.startPeer(w.newRemoteHost(), ingress)
	fast := w.startPeer(w.newRemoteHost(), ingress)
	slow.wire.Set(netns.Faults{Delay: 20 * time.Millisecond})
	fast.wire.Set(netns.Faults{Delay: 20 * time.Millisecond})
	var alone, beside time.Duration
	for b.Loop() {
		alone += must(fast.transfer(ingress, transfer{Down: 64 * mib}))
		conns := slow.idleConnections(ingress, 30)
		var started, reading sync.WaitGroup
		for _, conn := range conns {
			startDownload(b, conn)
			started.Add(1)
			reading.Go(func() {
				// A player fills its buffer first.
				_ = readPattern(conn, 32*int64(len(pattern)))
				started.Done()
				for readPattern(conn, int64(len(pattern))) == nil {
					time.Sleep(time.Second)
				}
			})
		}
		started.Wait()
		time.Sleep(2 * time.Second) // The clients' own buffers fill.
		beside += must(fast.transfer(ingress, transfer{Down: 64 * mib}))
		for _, conn := range conns {
			conn.Close()
		}
		reading.Wait()
	}
	b.ReportMetric(float64(64*b.N)/beside.Seconds(), "MiB/s")
	b.ReportMetric(alone.Seconds()/beside.Seconds(), "speed/alone")
}

// webClient reaches every host at server.
func (p *peer) webClient(server netip.Addr, roots *x509.CertPool, http2 bool) *http.Client {
	transport := &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return p.dial("tcp", netip.AddrPortFrom(server, 443))
		},
		TLSClientConfig:   &tls.Config{RootCAs: roots},
		ForceAttemptHTTP2: http2,
	}
	p.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

func TestAPeerWithManyWebSocketsIsHeldBackAlone(t *testing.T) {
	const page = 100
	w := newWorld(t)
	// No request of the page is answered before all have come, or one has failed.
	var asked atomic.Int32
	complete, finish := context.WithCancel(t.Context())
	defer finish()
	ingress, roots := w.startWeb(w.newHost(), http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/page" {
			if asked.Add(1) == page {
				finish()
			}
			<-complete.Done()
		} else if socket, err := websocket.Accept(rw, r, nil); err == nil {
			<-socket.CloseRead(t.Context()).Done()
		}
	}))
	server := ingress.addresses[0]
	heavy := w.startPeer(w.newHost(), server).webClient(server, roots, false)
	light := w.startPeer(w.newHost(), server).webClient(server, roots, true)

	var open atomic.Int32
	refusal := repeat(16000, func() error {
		socket, _, err := websocket.Dial(t.Context(), "wss://"+webName, &websocket.DialOptions{HTTPClient: heavy})
		if err == nil {
			open.Add(1)
			t.Cleanup(func() { _ = socket.CloseNow() })
		}
		return err
	})
	t.Logf("after %d WebSockets: %v", open.Load(), refusal)
	if ingress.metric("quota_refusals_total") == 0 {
		t.Fatal("the agent has refused nothing")
	}
	var requests errgroup.Group
	for range page {
		requests.Go(func() error {
			defer finish()
			response, err := light.Get("https://" + webName + "/page")
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if response.StatusCode != http.StatusOK || response.ProtoMajor != 2 {
				return fmt.Errorf("the other peer got %s %s", response.Proto, response.Status)
			}
			return nil
		})
	}
	check(t, requests.Wait())
}
