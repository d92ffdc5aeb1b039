//go:build e2e && linux

package transport

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
)

// counter reads one of the host's kernel counters, such as TcpExtTCPSynRetrans.
func (h *host) counter(name string) int {
	output := must(h.Command("nstat", "--ignore", "--noupdate", "--zeros", name).Output())
	return must(strconv.Atoi(string(regexp.MustCompile(name + `\s+(\d+)`).FindSubmatch(output)[1])))
}

// transferFrom makes a small transfer from a given port.
func (p *peer) transferFrom(port int, server netip.Addr) error {
	// TIME_WAIT lasts for a minute.
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{Port: port}, Timeout: 20 * time.Second}
	var conn net.Conn
	err := p.Do(func() (err error) {
		conn, err = dialer.Dial("tcp", netip.AddrPortFrom(server, transferPort).String())
		return err
	})
	if err != nil {
		return err
	}
	_ = conn.SetDeadline(time.Now().Add(patience)) // It is open.
	return transfer{Up: 100, Down: 100}.run(conn)
}

func TestAPortCanBeUsedAgainAtOnceAfterTheServerClosedFirst(t *testing.T) {
	w := newWorld(t)
	ingress := w.startIngress(w.newHost())
	router, routed := w.startRouter(w.newHost())
	laptop := w.startPeer(w.newHost(), ingress.addresses[0], router.addresses[0])
	port := 20000
	for name, server := range map[string]netip.Addr{
		"ingress": ingress.addresses[0], "ingress over IPv6": ingress.addresses[1], "router": routed,
		"control": w.startControl(laptop),
	} {
		port++
		t.Run(name, func(t *testing.T) {
			laptop.awaitServed(server)
			const times = 20
			before := laptop.counter("TcpExtTCPSynRetrans")
			for range times {
				check(t, laptop.transferFrom(port, server))
				laptop.awaitFree(t, port)
			}
			// A busy machine may be late with an answer.
			if again := laptop.counter("TcpExtTCPSynRetrans") - before; again > times/4 {
				t.Errorf("%d of %d SYNs had to be sent again", again, times)
			}
		})
	}
}

// awaitFree waits until the host's own kernel is done with a port.
func (h *host) awaitFree(t testing.TB, port int) {
	eventually(t, func() error {
		if sockets := must(h.Command("ss", "-Htan", fmt.Sprint("sport = :", port)).Output()); len(sockets) > 0 {
			return fmt.Errorf("the port is in use: %s", sockets)
		}
		return nil
	})
}

func TestShortConnectionsLeaveMemoryFlatAndCutNobody(t *testing.T) {
	const warmUp = 2000
	count := 6000
	if soak {
		count = 45000
	}
	w := newWorld(t)
	ingress := w.startIngress(w.newHost())
	server := ingress.addresses[0]
	busy := w.startPeer(w.newHost(), server)
	other := w.startPeer(w.newHost(), server)
	// The agent never cuts a peer that has only a few.
	idle := other.idleConnections(server, 100)

	check(t, busy.shortConnections(server, warmUp))
	before := ingress.peakMiB()
	began := time.Now()
	check(t, busy.shortConnections(server, count))
	after := ingress.peakMiB()
	t.Logf("%d connections took %v, and the peak went from %d to %d MiB", count, time.Since(began), before, after)
	// The agent lets garbage grow to 96 MiB.
	if after > 128 {
		t.Errorf("the agent took %d MiB", after)
	}
	for _, conn := range idle {
		check(t, conn.SetDeadline(time.Now().Add(patience)))
		check(t, transfer{Up: 1, Down: 1}.run(conn))
	}
}

func TestShortConnectionsToOneBackendDoNotRunOutOfPorts(t *testing.T) {
	w := newWorld(t)
	pod := w.newHost()
	site := w.newSite(pod)
	count := 45000
	if !soak {
		count = 1000
		pod.Sysctl(t, "net.ipv4.ip_local_port_range", "40000 40199")
	}
	// The client closes first, so it is the agent's socket that is left in TIME_WAIT.
	site.serve(fmt.Sprint(":", transferPort), func(conn net.Conn) { _, _ = io.Copy(conn, conn) })
	ingress := w.startAgent(pod, forwarding(envelope.ModeTCP, site.address, transferPort)).addresses[0]
	laptop := w.startPeer(w.newHost(), ingress)
	laptop.Sysctl(t, "net.ipv4.tcp_max_tw_buckets", "1000")
	for range 5 {
		began := time.Now()
		check(t, repeat(count/5, func() error {
			conn, err := laptop.dial("tcp", netip.AddrPortFrom(ingress, transferPort))
			if err != nil {
				return err
			}
			defer conn.Close()
			return errors.Join(writePattern(conn, 1), readPattern(conn, 1))
		}))
		t.Logf("%d connections took %v", count/5, time.Since(began))
	}
}

// shortConnections makes count small transfers.
func (p *peer) shortConnections(server netip.Addr, count int) error {
	return repeat(count, func() error {
		_, err := p.transfer(server, transfer{Up: 100, Down: 100})
		return err
	})
}
