package consumers

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/agent/internal/kube"
	"github.com/tailmoor/tailmoor/test/podapi"
)

const patience = time.Minute

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func until(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

func newGate(t *testing.T, account kube.Account) *Gate {
	g := New(Options{Account: account, Logger: slog.New(slog.DiscardHandler), EndFlows: func(func(netip.Addr) bool) {}})
	t.Cleanup(g.Close)
	return g
}

func startGate(t *testing.T, api *podapi.Server, namespaces ...string) *Gate {
	t.Helper()
	g := newGate(t, kube.Account{APIServer: api.URL, Dir: api.AccountDir})
	check(t, g.Prepare(namespaces))
	g.Set(namespaces)
	return g
}

func (g *Gate) admits(address string) bool { return !g.isOutsider(netip.MustParseAddr(address)) }

func (g *Gate) isReady() bool { return g.Ready() == nil }

// greet answers each admitted connection, and returns the port.
func greet(t *testing.T, g *Gate) int {
	socket, err := net.ListenTCP("tcp", nil)
	check(t, err)
	l := g.Listener(socket)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for c, err := l.Accept(); err == nil; c, err = l.Accept() {
			_, _ = io.WriteString(c, "hello")
			c.Close()
		}
	}()
	t.Cleanup(func() {
		l.Close()
		<-done
	})
	return socket.Addr().(*net.TCPAddr).Port
}

// dial goes from a loopback address to the same.
func dial(t *testing.T, from string, port int) (net.Conn, error) {
	ip := net.ParseIP(from)
	c, err := net.DialTCP("tcp", &net.TCPAddr{IP: ip}, &net.TCPAddr{IP: ip, Port: port})
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { c.Close() })
	return c, c.SetDeadline(time.Now().Add(patience))
}

func mustDial(t *testing.T, from string, port int) net.Conn {
	t.Helper()
	c, err := dial(t, from, port)
	check(t, err)
	return c
}

func wantGreeting(t *testing.T, c net.Conn) {
	t.Helper()
	if got, err := io.ReadAll(c); string(got) != "hello" {
		t.Errorf("%s got %q, %v", c.LocalAddr(), got, err)
	}
}

func TestOnlyAnAddressThatAPodHasToItselfIsAdmitted(t *testing.T) {
	t.Parallel()
	deletedIn := func(d time.Duration) func(*corev1.Pod) {
		return func(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.NewTime(time.Now().Add(d))) }
	}
	cases := []struct {
		name     string
		edit     func(*corev1.Pod)
		admitted bool
	}{
		{"init container", func(p *corev1.Pod) { p.Status.Phase = corev1.PodPending }, true},
		{"shutting down", deletedIn(time.Hour), true},
		{"past its grace period", deletedIn(-time.Minute), false},
		{"succeeded", func(p *corev1.Pod) { p.Status.Phase = corev1.PodSucceeded }, false},
		{"failed", func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }, false},
		{"host network", func(p *corev1.Pod) { p.Spec.HostNetwork = true }, false},
		{"lost sandbox", func(p *corev1.Pod) {
			p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReadyToStartContainers, Status: "False"}}
		}, false},
	}
	api := podapi.New(t)
	watching := startGate(t, api, "shop")
	until(t, "it is ready", watching.isReady)
	for i, c := range cases {
		pod := podapi.Pod("shop", c.name, fmt.Sprint("10.0.0.", i))
		api.Put(pod)
		c.edit(pod)
		api.Put(pod)
	}
	// The end of an address's last owner can be reported after the start of the next.
	api.Put(podapi.Pod("shop", "old", "10.0.1.1"))
	api.Put(podapi.Pod("shop", "new", "10.0.1.1"))
	api.Delete(podapi.Pod("shop", "old"))
	api.Put(podapi.Pod("shop", "last", "10.0.1.2"))
	for how, g := range map[string]*Gate{"watched": watching, "listed": startGate(t, api, "shop")} {
		until(t, "the last Pod is known", func() bool { return g.admits("10.0.1.2") })
		for i, c := range cases {
			if got := g.admits(fmt.Sprint("10.0.0.", i)); got != c.admitted {
				t.Errorf("%s, %s: admitted is %t", c.name, how, got)
			}
		}
		if !g.admits("10.0.1.1") {
			t.Errorf("%s: an address left with its last owner", how)
		}
	}
}

func TestADualStackPodIsAdmittedAtBothAddresses(t *testing.T) {
	t.Parallel()
	api := podapi.New(t)
	g := startGate(t, api, "shop")
	port := greet(t, g)
	socket, err := net.ListenUDP("udp", nil)
	check(t, err)
	datagrams := g.PacketConn(socket)
	defer datagrams.Close()
	defer time.AfterFunc(patience, func() { datagrams.Close() }).Stop()

	api.Put(podapi.Pod("shop", "web"))
	addresses := []string{"127.0.0.1", "::1"}
	var held []net.Conn
	for _, address := range addresses {
		held = append(held, mustDial(t, address, port))
	}
	api.Put(podapi.Pod("shop", "web", addresses...))
	for i, address := range addresses {
		wantGreeting(t, held[i])
		to := &net.UDPAddr{IP: net.ParseIP(address), Port: socket.LocalAddr().(*net.UDPAddr).Port}
		c, err := net.DialUDP("udp", nil, to)
		check(t, err)
		_, err = io.WriteString(c, address)
		check(t, errors.Join(err, c.Close()))
		buf := make([]byte, 100)
		if n, _, err := datagrams.ReadFrom(buf); string(buf[:n]) != address {
			t.Errorf("from %s came %q, %v", address, buf[:n], err)
		}
	}
}

func TestAFloodCostsNoCallAndNoConsumerItsTurn(t *testing.T) {
	t.Parallel()
	api := podapi.New(t)
	api.Put(podapi.Pod("shop", "known", "127.0.0.2"))
	api.Put(podapi.Pod("shop", "new"))
	g := startGate(t, api, "shop")
	port := greet(t, g)
	until(t, "it lists and watches", func() bool { return api.Calls() == 2 })

	early := mustDial(t, "127.0.0.3", port)
	for i := range maxHeldConnections + 100 {
		// The reset can overtake the end of the connect.
		_, _ = dial(t, fmt.Sprint("127.0.1.", 1+i%20), port)
	}
	late := mustDial(t, "127.0.0.3", port)
	wantGreeting(t, mustDial(t, "127.0.0.2", port))
	api.Put(podapi.Pod("shop", "new", "127.0.0.3"))
	wantGreeting(t, early)
	wantGreeting(t, late)
	refused, _ := g.Refused()
	if reported := len(g.Status().Refusals); refused < 100 || reported > maxReported || api.Calls() != 2 {
		t.Errorf("%d were refused and %d reported, with %d calls", refused, reported, api.Calls())
	}
}

func TestANamespaceThatComesLaterHoldsUpNoOtherAndLosesNoFirstConnection(t *testing.T) {
	t.Parallel()
	api := podapi.New(t)
	api.Fail("shop", http.StatusServiceUnavailable)
	api.Fail("later", http.StatusForbidden)
	g := startGate(t, api, "shop", "later")
	until(t, "it says why it is not ready", func() bool { return g.Status().Unwatched == 2 && !g.isReady() })
	api.Fail("shop", 0)
	until(t, "it is ready", g.isReady)

	api.Put(podapi.Pod("later", "first", "127.0.0.2"))
	api.Fail("later", 0)
	wantGreeting(t, mustDial(t, "127.0.0.2", greet(t, g)))
}

func TestAListOfNamespacesIsRefusedOutsideAPod(t *testing.T) {
	t.Parallel()
	for text, account := range map[string]kube.Account{
		"only in a Pod":           {},
		"mounted service account": {APIServer: "https://api.invalid", Dir: t.TempDir()},
	} {
		if err := newGate(t, account).Prepare([]string{"shop"}); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
	}
}

// It measures the whole process, the server's side of the watches included, so it runs alone.
func TestThousandsOfPodsIn256NamespacesTakeLittleMemory(t *testing.T) {
	const pods = 5000
	api := podapi.New(t)
	var namespaces []string
	for i := range 256 {
		namespaces = append(namespaces, fmt.Sprint("team-", i))
	}
	bulk := map[string]string{"bulk": strings.Repeat("x", 8<<10)}
	for i := range pods {
		// The first namespace takes several pages.
		pod := podapi.Pod(namespaces[i%256*(i%2)], fmt.Sprint("pod-", i), fmt.Sprintf("10.0.%d.%d", i/256, i%256))
		pod.Annotations = bulk
		api.Put(pod)
	}
	inUse := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // This empties the pools.
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc + stats.StackInuse)
	}
	before := inUse()
	g := startGate(t, api, namespaces...)
	until(t, "all are known", func() bool { return g.isReady() && g.Status().Addresses == pods })
	grown := inUse() - before
	t.Logf("it takes %d KiB", grown>>10)
	if grown > 24<<20 {
		t.Error("that is more than 24 MiB")
	}
}

func TestAPodThatEndsBeforeItsAddressIsReportedStillGetsThrough(t *testing.T) {
	api := podapi.New(t)
	api.Put(podapi.Pod("shop", "job"))
	g := startGate(t, api, "shop")
	until(t, "the Pods are read", g.isReady)
	c := mustDial(t, "127.0.0.2", greet(t, g))
	until(t, "the caller is held", g.holdsAny)
	job := podapi.Pod("shop", "job", "127.0.0.2")
	job.Status.Phase = corev1.PodSucceeded
	api.Put(job)
	wantGreeting(t, c)
	until(t, "the address is no longer admitted", func() bool { return !g.admits("127.0.0.2") })
}
