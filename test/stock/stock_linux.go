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
	"slices"
	"testing"
	"time"

	"tailscale.com/client/local"
	"tailscale.com/ipn"
	"tailscale.com/ipn/ipnstate"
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
	var programs []string
	if agent := os.Getenv("AGENT_BIN"); agent == "" {
		programs = append(programs, "github.com/tailmoor/tailmoor/cmd/agent")
	} else if err := run("cp", agent, dir+"/agent"); err != nil {
		return 1, err
	}
	variable, err := Build(dir, programs...)
	if err != nil {
		return 1, err
	}
	return netns.Rerun(variable)
}

// Build puts tailscaled and other programs in a folder. It returns the variable that the process
// of the tests needs in its environment.
func Build(dir string, programs ...string) (variable string, err error) {
	args := []string{"build", "-o", dir + "/", "-ldflags=-s -w"}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "-tags" {
				args = append(args, "-tags="+setting.Value)
			}
		}
	}
	if err := run("go", slices.Concat(args, programs, []string{"tailscale.com/cmd/tailscaled"})...); err != nil {
		return "", err
	}
	return dirVariable + "=" + dir, run("chmod", "-R", "a+rx", dir)
}

func run(name string, args ...string) error {
	if output, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %v: %w\n%s", name, args, err, output)
	}
	return nil
}

// Dir is the folder in which [Main] put the programs "agent" and "tailscaled". Any user
// can read it, and it is removed after the tests.
func Dir() string { return os.Getenv(dirVariable) }

// SetDir is for a program that is no test, and has put tailscaled in that folder itself.
func SetDir(dir string) error { return os.Setenv(dirVariable, dir) }

// Node is a running tailscaled.
type Node struct {
	// Addresses are its tailnet addresses, IPv4 first.
	Addresses []netip.Addr
	PID       int
	local     *local.Client
	host      *netns.Namespace
}

// Start joins host to the tailnet as a device of a user that accepts routes and DNS.
func Start(t testing.TB, tn *tailnet.Tailnet, host *netns.Namespace, user, hostname string) *Node {
	t.Helper()
	socket, pid := startDaemon(t, tn, host)
	n := &Node{local: &local.Client{Socket: socket, UseSocketOnly: true}, host: host, PID: pid}
	key, err := tn.UserKey(t.Context(), user)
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

func startDaemon(t testing.TB, tn *tailnet.Tailnet, host *netns.Namespace) (socket string, pid int) {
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
	return socket, cmd.Process.Pid
}

// Shell returns a script that runs on the host, and looks names up as tailscaled has told it to.
func (n *Node) Shell(script string) *exec.Cmd {
	const resolve = `copy=$(mktemp); cat /proc/%d/root/etc/resolv.conf >"$copy"
mount --bind "$copy" /etc/resolv.conf; rm "$copy"
`
	return n.host.Command("unshare", "--mount", "--propagation", "private",
		"sh", "-ec", fmt.Sprintf(resolve, n.PID)+script)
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

// Peer waits until the node has reached the one with that hostname, by any path, and returns what it knows of it.
func (n *Node) Peer(t testing.TB, hostname string) (found *ipnstate.PeerStatus) {
	t.Helper()
	await(t, func() error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		status, err := n.local.Status(ctx)
		if err != nil {
			return err
		}
		for _, peer := range status.Peer {
			if peer.HostName == hostname {
				found = peer
				_, err := n.local.Ping(ctx, peer.TailscaleIPs[0], tailcfg.PingTSMP)
				return err
			}
		}
		return fmt.Errorf("no peer is named %s", hostname)
	})
	return found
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
