package stock

import (
	"bytes"
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"testing"
	"time"

	"tailscale.com/client/local"
	"tailscale.com/ipn"
	"tailscale.com/tailcfg"
	"tailscale.com/types/preftype"

	"github.com/tailmoor/tailmoor/test/netns"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

const (
	// Interface is the name of tailscaled's TUN.
	Interface = "tailscale0"

	dirVariable = "TAILMOOR_TEST_PROGRAMS"
	patience    = time.Minute
)

// Main is a TestMain. It builds tailscaled, and the agent unless AGENT_BIN names one,
// while modules can still be fetched. Then it runs the tests in a private network.
func Main(m *testing.M) {
	if netns.Inside() {
		netns.Enter()
		os.Exit(m.Run())
	}
	status, err := buildAndRerun()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(status)
}

func buildAndRerun() (int, error) {
	dir, err := os.MkdirTemp("", "tailmoor-stock-")
	if err != nil {
		return 1, err
	}
	defer os.RemoveAll(dir)
	build := []string{"go", "build", "-o", dir + "/", "-ldflags=-s -w"}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "-tags" {
				build = append(build, "-tags="+setting.Value)
			}
		}
	}
	build = append(build, "tailscale.com/cmd/tailscaled")
	var commands [][]string
	if agent := os.Getenv("AGENT_BIN"); agent != "" {
		commands = append(commands, []string{"cp", agent, dir + "/agent"})
	} else {
		build = append(build, "github.com/tailmoor/tailmoor/cmd/agent")
	}
	for _, command := range append(commands, build, []string{"chmod", "-R", "a+rx", dir}) {
		if output, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
			return 1, fmt.Errorf("%v: %w\n%s", command, err, output)
		}
	}
	return netns.Rerun(dirVariable + "=" + dir)
}

// Dir is the folder in which [Main] put the programs "agent" and "tailscaled". Any user
// can read it, and it is removed after the tests.
func Dir() string { return os.Getenv(dirVariable) }

// Node is a running tailscaled.
type Node struct {
	// Addresses are its tailnet addresses, IPv4 first.
	Addresses []netip.Addr
	local     *local.Client
}

// Start joins host to the tailnet as a device of the user demo that accepts routes and DNS.
func Start(t testing.TB, tn *tailnet.Tailnet, host *netns.Namespace, hostname string) *Node {
	t.Helper()
	n := &Node{local: &local.Client{Socket: startDaemon(t, tn, host), UseSocketOnly: true}}
	key, err := tn.UserKey(t.Context(), "demo")
	if err != nil {
		t.Fatal(err)
	}
	prefs := ipn.NewPrefs()
	prefs.ControlURL = tn.URL
	prefs.Hostname = hostname
	prefs.WantRunning = true
	prefs.RouteAll = true
	prefs.CorpDNS = true
	prefs.NetfilterMode = preftype.NetfilterOff
	await(t, func() error { return n.local.Start(t.Context(), ipn.Options{AuthKey: key, UpdatePrefs: prefs}) })
	if err := n.local.StartLoginInteractive(t.Context()); err != nil {
		t.Fatal(err)
	}
	await(t, func() error {
		status, err := n.local.StatusWithoutPeers(t.Context())
		if err != nil {
			return err
		}
		if status.BackendState != ipn.Running.String() || len(status.TailscaleIPs) == 0 {
			return fmt.Errorf("%s is in the state %s", hostname, status.BackendState)
		}
		n.Addresses = status.TailscaleIPs
		return nil
	})
	return n
}

func startDaemon(t testing.TB, tn *tailnet.Tailnet, host *netns.Namespace) (socket string) {
	dir, err := os.MkdirTemp(Dir(), "client")
	if err != nil {
		t.Fatal(err)
	}
	socket = filepath.Join(dir, "socket")
	// tailscaled rewrites resolv.conf, so it gets an /etc and a /run of its own.
	const private = `mount -t tmpfs none /etc && : >/etc/resolv.conf && mount -t tmpfs none /run && exec "$@"`
	cmd := host.Command("unshare", "--mount", "--propagation", "private", "sh", "-c", private, "sh",
		filepath.Join(Dir(), "tailscaled"), "--statedir", dir, "--socket", socket)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "TS_LOGS_DIR=" + dir}, tn.AgentEnv()...)
	var log bytes.Buffer
	cmd.Stderr = &log
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("tailscaled's log ends:\n%s", log.Bytes()[max(0, log.Len()-4096):])
		}
	})
	netns.Start(t, cmd)
	return socket
}

// AwaitDirect waits until packets for peer go straight to it. The relay's TCP would
// hide what a link loses, and its size.
func (n *Node) AwaitDirect(t testing.TB, peer netip.Addr) {
	t.Helper()
	await(t, func() error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		result, err := n.local.Ping(ctx, peer, tailcfg.PingDisco)
		if err == nil && result.Endpoint == "" {
			return fmt.Errorf("the path to %s is not direct: %+v", peer, result)
		}
		if err != nil {
			return err
		}
		// This one goes through WireGuard, whose first handshake may come before the peer knows us.
		_, err = n.local.Ping(ctx, peer, tailcfg.PingTSMP)
		return err
	})
}

func await(t testing.TB, try func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %v", err)
		}
		time.Sleep(50 * time.Millisecond)
	}
}
