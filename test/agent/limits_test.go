package agent_test

import (
	"bufio"
	"crypto/tls"
	"errors"
	"go/version"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

const mebibyte = 1 << 20

// usage is what an agent in a process of its own has at one moment. Outside Linux,
// descriptors and resident may be zero.
type usage struct{ places, refused, shed, goroutines, descriptors, resident, held float64 }

// metric adds up the series of a name.
func metric(metrics, name string) (sum float64) {
	for line := range strings.Lines(metrics) {
		if strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{") {
			fields := strings.Fields(line)
			value, _ := strconv.ParseFloat(fields[len(fields)-1], 64)
			sum += value
		}
	}
	return sum
}

func (r *running) usage() usage {
	_, text := r.get("/metrics")
	return usage{
		places: metric(text, "tailmoor_quota_places"), shed: metric(text, "tailmoor_quota_shed_total"),
		refused: metric(text, "tailmoor_quota_refusals_total"), goroutines: metric(text, "go_goroutines"),
		descriptors: metric(text, "process_open_fds"), resident: metric(text, "process_resident_memory_bytes"),
		held: metric(text, "go_memstats_heap_alloc_bytes") + metric(text, "go_memstats_stack_inuse_bytes"),
	}
}

// inCrowd calls do for each index below count, a few at a time.
func inCrowd(t *testing.T, count int, do func(i int) error) {
	t.Helper()
	var wg sync.WaitGroup
	var next atomic.Int64
	failures := make([]error, 16)
	for worker := range failures {
		wg.Go(func() {
			for i := int(next.Add(1)) - 1; i < count && failures[worker] == nil; i = int(next.Add(1)) - 1 {
				failures[worker] = do(i)
			}
		})
	}
	wg.Wait()
	check(t, errors.Join(failures...))
}

func echoOnce(c net.Conn) error {
	if _, err := c.Write([]byte("x")); err != nil {
		return err
	}
	return answers(c)
}

func answers(c net.Conn) error {
	_, err := io.ReadFull(c, make([]byte, 1))
	return err
}

func echoBackend(t *testing.T) string {
	return tcpBackend(t, func(c *net.TCPConn) {
		for b := make([]byte, 1); ; {
			if _, err := c.Read(b); err != nil {
				return
			}
			_, _ = c.Write(b) // The client notices.
		}
	})
}

func getOnce(c net.Conn) error {
	if _, err := io.WriteString(c, "GET / HTTP/1.1\r\nHost: "+webName+"\r\n\r\n"); err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(c), nil)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, response.Body)
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return err
}

// secure leaves out the post-quantum exchange, which is slow under the race detector.
func (s *site) secure(c net.Conn) net.Conn {
	return tls.Client(
		c,
		&tls.Config{RootCAs: s.ca.Pool(), ServerName: webName, CurvePreferences: []tls.CurveID{tls.X25519}},
	)
}

// idleKind is a kind of connection, and how to show that one works.
type idleKind struct {
	name string
	port uint16
	wrap func(net.Conn) net.Conn
	use  func(net.Conn) error
}

// With SOAK=full it holds 10,000 of each kind, and needs as many descriptors.
func TestIdleConnectionsAreHeldAndLeaveNothingBehind(t *testing.T) {
	s := newSite(t, newWebBackend(t, nil).target(), tcpTarget("echo", 7, echoBackend(t)))
	count := 300
	kinds := []idleKind{{"TCP", 7, func(c net.Conn) net.Conn { return c }, echoOnce}}
	if os.Getenv("SOAK") == "full" {
		count = 10_000
		kinds = append(kinds, idleKind{"HTTPS", 443, s.secure, getOnce})
	}
	r, _ := s.spawn()
	peer := s.peer("alice")
	for _, kind := range kinds {
		holdIdle(t, r, peer, kind, count)
	}
}

func holdIdle(t *testing.T, r *running, peer *tailnet.Peer, kind idleKind, count int) {
	address := r.reach(peer, kind.port)
	var before, after usage
	eventually(t, "the agent is at rest", func() bool {
		before = r.usage()
		return before.places == 0
	})

	conns := make([]net.Conn, count)
	use := func(i int) error {
		return errors.Join(conns[i].SetDeadline(time.Now().Add(patience)), kind.use(conns[i]))
	}
	inCrowd(t, count, func(i int) error {
		c, err := peer.Dial(t.Context(), "tcp", address)
		if err != nil {
			return err
		}
		t.Cleanup(func() { c.Close() })
		conns[i] = kind.wrap(c)
		return use(i)
	})
	during := r.usage()
	if during.places != float64(count) {
		t.Errorf("%s: the agent counts %v connections, want %d", kind.name, during.places, count)
	}
	inCrowd(t, count, func(i int) error { return errors.Join(use(i), conns[i].Close()) })

	// The runtime keeps a record of each goroutine that there has been, and maps keep their size.
	slack := float64(8*mebibyte + count*2048)
	defer func() {
		t.Logf(
			"%d %s connections: %.0f, %.0f and %.0f MiB resident before, with and after them; %+v, then %+v",
			count,
			kind.name,
			before.resident/mebibyte,
			during.resident/mebibyte,
			after.resident/mebibyte,
			before,
			after,
		)
	}()
	eventually(t, "the agent is back at its baseline", func() bool {
		after = r.usage()
		return after.places == 0 && after.goroutines <= before.goroutines+20 &&
			after.descriptors <= before.descriptors+20 &&
			after.held <= before.held+slack &&
			after.resident <= before.resident+2*slack+16*mebibyte
	})
}

// silentTarget has a backend that never answers, and no timeout.
func silentTarget(t *testing.T) envelope.Target {
	return envelope.Target{
		Name:     "web",
		Mode:     envelope.ModeHTTP,
		Port:     443,
		Timeouts: envelope.Timeouts{BackendRequest: new(envelope.Duration(0))},
		Backend:  envelope.Backend{Address: tcpBackend(t, func(c *net.TCPConn) { _, _ = io.Copy(io.Discard, c) })},
	}
}

// costlyHead lacks its last line. Holding it takes about 1 MiB.
func costlyHead(t *testing.T) string {
	t.Helper()
	if version.Compare(runtime.Version(), "go1.27") >= 0 {
		t.Skip("this Go's net/http refuses a request with so many fields, before it costs any memory")
	}
	var head strings.Builder
	head.WriteString("GET / HTTP/1.1\r\nHost: " + webName + "\r\n")
	for i := range int64(6000) {
		head.WriteString(strconv.FormatInt(i, 36) + ":\r\n")
	}
	return head.String()
}

// The greedy peer sends more costly requests than there is memory for, to a
// backend that never answers. With SOAK=full it also sends heads that never end,
// which no refusal stops.
func TestAGreedyPeerIsStoppedAtTheMemoryLimitAndOthersAreServed(t *testing.T) {
	limit := 128
	rounds := map[string]int{"\r\n": 200}
	if os.Getenv("SOAK") == "full" {
		limit = 256
		rounds = map[string]int{"\r\n": 500, "": 1000}
	}
	s := newSite(t, tcpTarget("echo", 7, echoBackend(t)), silentTarget(t))
	r, _ := s.spawn("TAILMOOR_MEMORY_LIMIT_MIB=" + strconv.Itoa(limit))
	greedy := s.peer("mallory")
	modest := s.peer("alice")
	kept := dial(t, modest, r.reach(modest, 7))
	address := r.reach(greedy, 443)

	head := costlyHead(t)
	for ending, count := range rounds {
		eventually(t, "the memory is free", func() bool { return r.usage().held < float64(limit*mebibyte/2) })
		// The connections come first, so that refusing new ones is not enough.
		conns := s.openMany(greedy, address, count)
		var peak float64
		for i, c := range conns {
			_, _ = io.WriteString(c, head+ending) // The agent may have cut it.
			if i%4 == 0 {
				peak = max(peak, r.usage().resident)
			}
		}
		eventually(t, "the peer has lost half its connections", func() bool {
			now := r.usage()
			peak = max(peak, now.resident)
			return now.places <= float64(len(conns)/2)
		})
		t.Logf(
			"%d requests ending in %q: at most %.0f of %d MiB were resident; %+v",
			len(conns),
			ending,
			peak/mebibyte,
			limit,
			r.usage(),
		)
		if peak > float64(limit*mebibyte) {
			t.Error("the agent would have been killed")
		}
		check(
			t,
			errors.Join(kept.SetDeadline(time.Now().Add(patience)), echoOnce(kept), echoOnce(dial(t, modest, r.at(7)))),
		)
		for _, c := range conns {
			c.Close()
		}
	}
	eventually(t, "the log names the cause", func() bool { return strings.Contains(r.log.String(), "raise") })
}

func TestMemoryIsStillGuardedAfterSIGTERM(t *testing.T) {
	s := newSite(t, silentTarget(t))
	s.envelope.Leave.Delay = envelope.Duration(2 * patience)
	s.write()
	r, kill := s.spawn("TAILMOOR_MEMORY_LIMIT_MIB=128")
	defer kill()
	peer := s.peer("alice")
	conns := s.openMany(peer, r.reach(peer, 443), 150)
	r.ready()
	r.terminate()
	r.inState(envelope.NodeDraining, "")
	if before := r.usage(); before.refused+before.shed > 0 {
		t.Fatalf("memory was short before the signal: %+v", before)
	}
	request := costlyHead(t) + "\r\n"
	for _, c := range conns {
		_, _ = io.WriteString(c, request) // The agent may have cut it.
	}
	eventually(t, "the agent refuses or cuts the peer", func() bool {
		now := r.usage()
		return now.refused+now.shed > 0
	})
}

// Their clients never close them, so each is still known to the node when it stops.
func TestAnAgentStopsWithHundredsOfIdleConnections(t *testing.T) {
	s := newSite(t, newWebBackend(t, nil).target())
	s.envelope.RedirectHTTP = true
	s.write()
	r, kill := s.spawn()
	peer := s.peer("alice")
	address := r.reach(peer, 80)
	inCrowd(t, 600, func(int) error {
		c, err := peer.Dial(t.Context(), "tcp", address)
		if err != nil {
			return err
		}
		t.Cleanup(func() { c.Close() })
		_, err = io.WriteString(c, "GET / HTTP/1.1\r\nHost: "+webName+"\r\n\r\n")
		return errors.Join(err, c.SetDeadline(time.Now().Add(patience)), answers(c))
	})
	defer time.AfterFunc(patience, kill).Stop()
	r.stop()
}

// openMany returns HTTPS connections that are idle after a request.
func (s *site) openMany(peer *tailnet.Peer, address string, count int) []net.Conn {
	conns := make([]net.Conn, count)
	inCrowd(s.t, count, func(i int) error {
		c, err := peer.Dial(s.t.Context(), "tcp", address)
		if err != nil {
			return err
		}
		s.t.Cleanup(func() { c.Close() })
		conns[i] = s.secure(c)
		_, err = io.WriteString(conns[i], "GET / HTTP/1.1\r\nHost: elsewhere\r\n\r\n")
		return errors.Join(err, c.SetDeadline(time.Now().Add(patience)))
	})
	return conns
}
