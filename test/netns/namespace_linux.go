package netns

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const threadNamespace = "/proc/thread-self/ns/net"

// Namespace is one host's network stack. It lasts until its test ends.
type Namespace struct {
	file *os.File
}

// Self returns the namespace of the test process. It fails the test unless [Enter] was called, so
// that no test changes the machine's own network.
func Self(t testing.TB) *Namespace {
	t.Helper()
	if !Inside() {
		t.Fatal("netns: this is the machine's own network: call netns.Enter in TestMain")
	}
	file, err := os.Open(threadNamespace)
	if err != nil {
		t.Fatalf("netns: %v", err)
	}
	t.Cleanup(func() { file.Close() })
	return &Namespace{file: file}
}

// New returns a new namespace with its loopback interface up.
func New(t testing.TB) *Namespace {
	t.Helper()
	n := &Namespace{}
	err := visit(func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() (err error) {
		n.file, err = os.Open(threadNamespace)
		return err
	})
	if err != nil {
		t.Fatalf("netns: making a network namespace, which needs root: %v", err)
	}
	t.Cleanup(func() { n.file.Close() })
	n.IP(t, "link", "set", "lo", "up")
	return n
}

// Do calls f in the namespace. Sockets that f opens stay there; goroutines that it starts are not there.
func (n *Namespace) Do(f func() error) error {
	return visit(func() error { return unix.Setns(int(n.file.Fd()), unix.CLONE_NEWNET) }, f)
}

// visit calls f on a thread that move has taken to another namespace, and brings the thread back.
func visit(move, f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open(threadNamespace)
	if err != nil {
		return err
	}
	defer home.Close()
	if err := move(); err != nil {
		return err
	}
	defer func() {
		if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err != nil {
			panic(fmt.Errorf("netns: a thread is stranded in another namespace: %w", err))
		}
	}()
	return f()
}

// Listen is [net.Listen] in the namespace.
func (n *Namespace) Listen(network, address string) (listener net.Listener, err error) {
	err = n.Do(func() error {
		listener, err = net.Listen(network, address)
		return err
	})
	return listener, err
}

// ListenPacket is [net.ListenPacket] in the namespace.
func (n *Namespace) ListenPacket(network, address string) (conn net.PacketConn, err error) {
	err = n.Do(func() error {
		conn, err = net.ListenPacket(network, address)
		return err
	})
	return conn, err
}

// Dial connects from the namespace to an IP address and port. It takes no names, which would be
// looked up from outside the namespace.
func (n *Namespace) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	if host, _, _ := net.SplitHostPort(address); net.ParseIP(host) == nil {
		return nil, fmt.Errorf("netns: %q is not an IP address with a port", address)
	}
	err = n.Do(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Command is [exec.Command] in the namespace. The process id is that of the program itself, which
// is killed if the test binary dies.
func (n *Namespace) Command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command("nsenter", append([]string{"--net=" + n.path(), "--", name}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// Start starts cmd, and kills it when the test ends. A caller that waits for cmd itself must have
// finished waiting by then.
func Start(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	if err := cmd.Start(); err != nil {
		t.Fatalf("netns: %v", err)
	}
	t.Cleanup(func() {
		// Both fail, harmlessly, if the test has waited for it already.
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
}

// IP runs the program ip in the namespace: n.IP(t, "route", "add", "default", "via", "192.0.2.1").
func (n *Namespace) IP(t testing.TB, args ...string) {
	t.Helper()
	if err := runIP(n.Command("ip", args...)); err != nil {
		t.Fatalf("netns: %v", err)
	}
}

// Sysctl sets one of the namespace's own settings, such as net.ipv4.ip_forward.
func (n *Namespace) Sysctl(t testing.TB, name, value string) {
	t.Helper()
	if !strings.HasPrefix(name, "net.") {
		t.Fatalf("netns: %s does not belong to a network namespace", name)
	}
	file := "/proc/sys/" + strings.ReplaceAll(name, ".", "/")
	if err := n.Do(func() error { return os.WriteFile(file, []byte(value), 0) }); err != nil {
		t.Fatalf("netns: %v", err)
	}
}

func (n *Namespace) path() string {
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), n.file.Fd())
}

func runIP(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", cmd, err, output)
	}
	return nil
}
