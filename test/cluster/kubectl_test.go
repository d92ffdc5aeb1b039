//go:build e2e

package cluster_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/tailmoor/tailmoor/test/cluster"
	"github.com/tailmoor/tailmoor/test/netns"
)

// A workstation is a person's laptop, with a stock tailscaled and kubectl, and no credential of the cluster.
type workstation struct {
	host *netns.Namespace
	// home has its kubeconfig and resolv.conf.
	home, namespace string
	// spdy has kubectl go without WebSockets.
	spdy bool
}

func newWorkstation(t *testing.T, host *netns.Namespace, kubeconfig, namespace string) workstation {
	t.Helper()
	w := workstation{host: host, home: t.TempDir(), namespace: namespace}
	check(t, os.WriteFile(filepath.Join(w.home, "kubeconfig"), []byte(kubeconfig), 0o600))
	check(t, os.WriteFile(filepath.Join(w.home, "resolv.conf"), []byte("nameserver 100.100.100.100\n"), 0o600))
	return w
}

func (w workstation) command(args ...string) *exec.Cmd {
	const script = `mount -t tmpfs none /etc && cp resolv.conf /etc && exec kubectl "$@"`
	cmd := w.host.Command("unshare", append([]string{
		"--mount", "--propagation", "private", "sh", "-c", script, "sh", "--namespace", w.namespace,
	}, args...)...)
	cmd.Dir = w.home
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + w.home, "KUBECONFIG=" + filepath.Join(w.home, "kubeconfig"),
		fmt.Sprint("KUBECTL_REMOTE_COMMAND_WEBSOCKETS=", !w.spdy),
		fmt.Sprint("KUBECTL_PORT_FORWARD_WEBSOCKETS=", !w.spdy),
	}
	return cmd
}

// try returns what kubectl printed, its complaints included.
func (w workstation) try(args ...string) (string, error) {
	printed, err := w.command(args...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("kubectl %q: %w: %s", args, err, printed)
	}
	return string(printed), err
}

func (w workstation) run(t *testing.T, args ...string) string {
	t.Helper()
	printed, err := w.try(args...)
	check(t, err)
	return printed
}

func (w workstation) wantRefusal(t *testing.T, want string, args ...string) {
	t.Helper()
	if printed, err := w.try(args...); err == nil || !strings.Contains(printed, want) {
		t.Errorf("kubectl %q printed %q, want a failure with %q", args, printed, want)
	}
}

// A session is a kubectl that goes on running.
type session struct {
	args  []string
	input io.Writer
	ended chan struct{}

	mu      sync.Mutex
	printed bytes.Buffer
}

func (w workstation) start(t *testing.T, args ...string) *session {
	t.Helper()
	s := &session{args: args, ended: make(chan struct{})}
	cmd := w.command(args...)
	cmd.Stdout = s
	cmd.Stderr = s
	var err error
	s.input, err = cmd.StdinPipe()
	check(t, err)
	check(t, cmd.Start())
	go func() {
		defer close(s.ended)
		_ = cmd.Wait() // It is cut off or killed.
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // It may have ended already.
		<-s.ended
	})
	return s
}

func (s *session) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.printed.Write(p)
}

func (s *session) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return fmt.Sprintf("kubectl %q, which printed %q", s.args, s.printed.String())
}

func (s *session) await(t *testing.T, text string) {
	t.Helper()
	cluster.Eventually(t, "kubectl to print "+text, func(context.Context) error {
		s.mu.Lock()
		found := strings.Contains(s.printed.String(), text)
		s.mu.Unlock()
		if found {
			return nil
		}
		if s.hasEnded() {
			t.Fatalf("there is no %q from %s and ended", text, s)
		}
		return fmt.Errorf("it is %s", s)
	})
}

func (s *session) hasEnded() bool {
	select {
	case <-s.ended:
		return true
	default:
		return false
	}
}
