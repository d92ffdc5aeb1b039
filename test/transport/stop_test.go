//go:build e2e && linux

package transport

import (
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
)

func TestAStoppingAgentTellsEveryIdleConnection(t *testing.T) {
	const count = 3000
	w := newWorld(t)
	pod := w.newHost()
	pod.serve(fmt.Sprint("127.0.0.1:", transferPort), serveTransfer)
	e := tcpIngress(transferPort)
	e.Leave.Drain = envelope.Duration(time.Second)
	ingress := w.startAgent(pod, e)
	router, routed := w.startRouter(w.newHost())
	laptop := w.startPeer(w.newHost(), ingress.addresses[0], router.addresses[0])
	laptop.awaitServed(routed)
	for name, c := range map[string]struct {
		agent *agent
		conns []net.Conn
	}{
		"ingress": {ingress, laptop.idleConnections(ingress.addresses[0], count)},
		"router":  {router, laptop.idleConnections(routed, count)},
	} {
		c.agent.stop(syscall.SIGTERM)
		// This is less than the client's keepalive takes to find out.
		deadline := time.Now().Add(5 * time.Second)
		untold := 0
		for _, conn := range c.conns {
			check(t, conn.SetDeadline(later(deadline, time.Now().Add(time.Millisecond))))
			if _, err := conn.Read(make([]byte, 1)); errors.Is(err, os.ErrDeadlineExceeded) {
				untold++
			}
		}
		if untold > 0 {
			t.Errorf("the %s has left %d of %d connections open", name, untold, count)
		}
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// BenchmarkRouterRestart reports the outage when a router is stopped and started again, and
// that over the outage when it is killed.
func BenchmarkRouterRestart(b *testing.B) {
	w := newWorld(b)
	router, routed := w.startRouter(w.newHost())
	laptop := w.startPeer(w.newHost(), router.addresses[0])
	outage := func(signal syscall.Signal) time.Duration {
		laptop.awaitServed(routed)
		// Headscale sends its changes in batches, and those of the last restart should be out.
		time.Sleep(3 * time.Second)
		laptop.awaitServed(routed)
		began := time.Now()
		router.stop(signal)
		stopped := time.Since(began)
		time.Sleep(2 * time.Second) // A kubelet starts the next Pod.
		router.start()
		laptop.awaitServed(routed)
		b.Logf("%v: gone after %v, and serving after %v", signal, stopped, time.Since(began))
		return time.Since(began)
	}
	var stopped, killed time.Duration
	for b.Loop() {
		stopped += outage(syscall.SIGTERM)
		killed += outage(syscall.SIGKILL)
	}
	b.ReportMetric(stopped.Seconds()/float64(b.N), "seconds")
	b.ReportMetric(stopped.Seconds()/killed.Seconds(), "time/kill")
}
