package tailnet_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tailmoor/tailmoor/controller/test/headscale"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// These tests are the contract between the REST client, the stand-in and
// Headscale. With HEADSCALE_BIN set, they hold the real server to the same.
func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them can run than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// eachDialect runs the test on the default back end, which is 0.29 or the real
// server, and on the stand-in's other dialects.
func eachDialect(t *testing.T, options tailnet.Options, test func(*testing.T, *tailnet.Tailnet, tailnet.Dialect)) {
	t.Parallel()
	for name, dialect := range map[string]tailnet.Dialect{"default": "", "0.28": tailnet.V028, "0.30": tailnet.V030} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options := options
			options.Dialect = dialect
			test(t, tailnet.New(t, options), cmp.Or(dialect, tailnet.RealDialect()))
		})
	}
}

func start(t *testing.T, options tailnet.Options) *tailnet.Tailnet {
	t.Parallel()
	return tailnet.New(t, options)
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

func wantText(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("error = %v, want one with %q", err, text)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !holds(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func prefixes(texts ...string) []netip.Prefix {
	var list []netip.Prefix
	for _, text := range texts {
		list = append(list, netip.MustParsePrefix(text))
	}
	return list
}

func register(t *testing.T, tn *tailnet.Tailnet, hostname, tag string, routes ...string) *tailnet.Device {
	t.Helper()
	key := must(tn.TaggedKey(t.Context(), tag))(t)
	return must(tn.Register(t.Context(), tailnet.DeviceOptions{
		AuthKey:  key,
		Hostname: hostname,
		Routes:   prefixes(routes...),
	}))(t)
}

func join(t *testing.T, tn *tailnet.Tailnet, options tailnet.PeerOptions) *tailnet.Peer {
	t.Helper()
	return must(tn.Join(t.Context(), options))(t)
}

// listed returns the node as the list shows it, or the zero node.
func listed(t *testing.T, tn *tailnet.Tailnet, id string) headscale.Node {
	t.Helper()
	nodes := must(tn.Client.Nodes(t.Context()))(t)
	if i := slices.IndexFunc(nodes, func(n headscale.Node) bool { return n.ID == id }); i >= 0 {
		return nodes[i]
	}
	return headscale.Node{}
}

func at(addr netip.Addr, port uint16) string { return netip.AddrPortFrom(addr, port).String() }

// echo answers each connection, once it is half closed, with what it was sent.
func echo(t *testing.T, peer *tailnet.Peer, addrs ...string) {
	t.Helper()
	for _, addr := range addrs {
		listener := must(peer.Listen("tcp", addr))(t)
		var serving sync.WaitGroup
		t.Cleanup(func() {
			listener.Close()
			serving.Wait()
		})
		serving.Go(func() {
			for {
				conn, err := listener.Accept()
				if err != nil {
					return
				}
				serving.Go(func() { answer(t.Context(), conn) })
			}
		})
	}
}

func answer(ctx context.Context, conn net.Conn) {
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	defer conn.Close()
	if data, err := io.ReadAll(conn); err == nil {
		_, _ = conn.Write(data)
	}
}

func wantEcho(t *testing.T, from *tailnet.Peer, addr string) {
	t.Helper()
	check(t, from.WaitReachable(t.Context(), addr))
	conn := must(from.Dial(t.Context(), "tcp", addr))(t)
	defer conn.Close()
	check(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	must(fmt.Fprint(conn, "hello"))(t)
	check(t, conn.(interface{ CloseWrite() error }).CloseWrite())
	if got := string(must(io.ReadAll(conn))(t)); got != "hello" {
		t.Fatalf("%s answered %q", addr, got)
	}
}

// connects gives up early, because a denied connection gets no answer at all.
func connects(t *testing.T, from *tailnet.Peer, addr string) bool {
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	conn, err := from.Dial(ctx, "tcp", addr)
	if err == nil {
		conn.Close()
	}
	return err == nil
}
