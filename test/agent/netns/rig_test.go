//go:build e2e && linux

package netns_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/netns"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

const (
	patience = 4 * time.Minute
	// The backend and the status port are on the agent's own loopback.
	backendAddress = "127.0.0.1:7000"
	statusAddress  = "127.0.0.1:9080"
)

// The gateway's address is private, which is what makes tsnet's port mapper speak.
var gatewayIP, agentIP = netip.MustParseAddr("192.168.77.1"), netip.MustParseAddr("192.168.77.2")

func TestMain(m *testing.M) {
	if os.Getenv("AGENT_BIN") == "" {
		fmt.Fprintln(os.Stderr, "set AGENT_BIN to the agent that `make build` writes, or run `make e2e`")
		os.Exit(1)
	}
	netns.Enter()
	goleak.VerifyTestMain(m)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// must unwraps a result: must(f())(t).
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

// lab has the tailnet and the peer on one side of a link, and the agent's host,
// whose default route leads nowhere else, on the other.
type lab struct {
	t    *testing.T
	host *netns.Namespace
	tn   *tailnet.Tailnet
	key  string
}

func newLab(t *testing.T, mtu int) *lab {
	l := &lab{t: t, host: netns.New(t)}
	netns.Join(t, netns.Self(t).End(gatewayIP.String()+"/24"), l.host.End(agentIP.String()+"/24")).SetMTU(t, mtu)
	l.host.IP(t, "route", "add", "default", "via", gatewayIP.String())
	l.tn = tailnet.New(t, tailnet.Options{Addr: gatewayIP})
	l.key = must(l.tn.TaggedKey(t.Context(), "tag:web"))(t)

	listener := must(l.host.Listen("tcp", backendAddress))(t)
	var wg sync.WaitGroup
	t.Cleanup(func() {
		listener.Close()
		wg.Wait()
	})
	wg.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			wg.Go(func() {
				defer context.AfterFunc(t.Context(), func() { conn.Close() })()
				defer conn.Close()
				_, _ = io.Copy(conn, conn) // The peer notices.
			})
		}
	})
	return l
}

// startAgent runs the agent with an empty environment.
func (l *lab) startAgent() (stop func()) {
	t := l.t
	dir := t.TempDir()
	config := must(envelope.Encode(envelope.Envelope{
		Node: envelope.Node{
			Server:      l.tn.URL,
			CAFile:      l.tn.CAFile,
			Hostname:    "web",
			AuthKeyFile: "authkey",
			State:       envelope.State{Dir: "state"},
		},
		Targets: []envelope.Target{
			{Name: "echo", Mode: envelope.ModeTCP, Port: 7, Backend: envelope.Backend{Address: backendAddress}},
		},
	}))(t)
	check(t, os.WriteFile(filepath.Join(dir, "envelope.json"), config, 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "authkey"), []byte(l.key), 0o600))

	cmd := l.host.Command(
		os.Getenv("AGENT_BIN"),
		"--config",
		filepath.Join(dir, "envelope.json"),
		"--drain-timeout",
		"5s",
	)
	cmd.Env = []string{}
	cmd.Stderr = t.Output()
	netns.Start(t, cmd)
	return func() {
		check(t, cmd.Process.Signal(syscall.SIGTERM))
		check(t, cmd.Wait())
	}
}

func (l *lab) await(what string, holds func(envelope.Status) bool) (status envelope.Status) {
	client := http.Client{Transport: &http.Transport{DialContext: l.host.Dial, DisableKeepAlives: true}}
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if response, err := client.Get("http://" + statusAddress + "/status"); err == nil {
			status = envelope.Status{}
			err = json.NewDecoder(response.Body).Decode(&status)
			response.Body.Close()
			if err == nil && holds(status) {
				return status
			}
		}
	}
	l.t.Fatalf("timed out waiting until %s: %+v", what, status)
	return status
}

// connect returns a connection whose packets go straight to the agent, and not
// through the relay, whose TCP would hide the size of the link.
func (l *lab) connect() net.Conn {
	t := l.t
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	node := l.await("the agent is ready", func(s envelope.Status) bool { return s.Ready }).Node
	address := netip.AddrPortFrom(node.Addresses[0], 7).String()
	peer := must(l.tn.Join(ctx, tailnet.PeerOptions{User: "alice@"}))(t)
	local := must(peer.TSNet().LocalClient())(t)
	for direct := false; !direct; time.Sleep(100 * time.Millisecond) {
		check(t, peer.WaitReachable(ctx, address))
		for _, other := range must(local.Status(ctx))(t).Peer {
			direct = other.CurAddr != ""
		}
	}
	return must(peer.Dial(ctx, "tcp", address))(t)
}

// wantEcho sends size bytes while it reads them back.
func wantEcho(t *testing.T, conn net.Conn, size int64) {
	t.Helper()
	var wg sync.WaitGroup
	defer wg.Wait()
	defer conn.Close()
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	sent := sha256.New()
	received := sha256.New()
	wg.Go(func() {
		// A failure here leaves the reader short.
		_, _ = io.CopyN(io.MultiWriter(sent, conn), rand.NewChaCha8([32]byte{}), size)
	})
	if n, err := io.CopyN(received, conn, size); err != nil {
		t.Fatalf("%d of %d bytes came back: %v", n, size, err)
	}
	wg.Wait()
	if !bytes.Equal(sent.Sum(nil), received.Sum(nil)) {
		t.Fatal("other bytes came back than were sent")
	}
}
