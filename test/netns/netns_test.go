//go:build e2e

package netns_test

import (
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	"github.com/tailmoor/tailmoor/test/netns"
)

func TestMain(m *testing.M) {
	netns.Enter()
	goleak.VerifyTestMain(m)
}

func TestTheProcessHasNoRouteOut(t *testing.T) {
	routes, err := os.ReadFile("/proc/net/route")
	if err != nil {
		t.Fatal(err)
	}
	if !netns.Inside() || strings.Count(string(routes), "\n") > 1 {
		t.Fatalf("inside: %v, routes:\n%s", netns.Inside(), routes)
	}
}

func TestHostsReachEachOtherThroughARouter(t *testing.T) {
	self := netns.Self(t)
	router := netns.New(t)
	far := netns.New(t)
	netns.Join(t, self.End("192.0.2.1/24"), router.End("192.0.2.2/24"))
	link := netns.Join(t, router.End("198.51.100.1/24"), far.End("198.51.100.2/24"))
	link.SetMTU(t, 1280)
	router.Sysctl(t, "net.ipv4.ip_forward", "1")
	self.IP(t, "route", "add", "198.51.100.0/24", "via", "192.0.2.2")
	far.IP(t, "route", "add", "default", "via", "198.51.100.1")

	listener, err := far.Listen("tcp", "198.51.100.2:80")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	conn, err := self.Dial(t.Context(), "tcp", "198.51.100.2:80")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if from := conn.LocalAddr().(*net.TCPAddr).IP.String(); from != "192.0.2.1" {
		t.Errorf("the connection comes from %s", from)
	}
	shown, err := far.Command("ip", "link", "show", link.Name).Output()
	if err != nil || !strings.Contains(string(shown), "mtu 1280") {
		t.Errorf("the far end: %s, %v", shown, err)
	}
}

func TestAProcessEndsWithItsTest(t *testing.T) {
	var pid int
	t.Run("start", func(t *testing.T) {
		cmd := netns.New(t).Command("sleep", "600")
		netns.Start(t, cmd)
		pid = cmd.Process.Pid
	})
	if err := syscall.Kill(pid, 0); err == nil {
		t.Errorf("process %d is still there", pid)
	}
}
