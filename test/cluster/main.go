//go:build e2e

package cluster

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/tailmoor/tailmoor/controller/test/chart"
	"github.com/tailmoor/tailmoor/test/netns"
	"github.com/tailmoor/tailmoor/test/stock"
)

// stateVariable tells the second process where the run's folder is.
const stateVariable = "TAILMOOR_E2E_STATE"

// defaultParallel does not go by the number of cores, because tests mostly wait.
const defaultParallel = "6"

// run names the folders of one run.
type run struct {
	checkout string
	state    string
}

// Main runs the tests on a new node and returns the exit status: os.Exit(cluster.Main(m)).
func Main(m *testing.M) int {
	status := 1
	var err error
	switch dir, dirErr := chart.Dir(); {
	case dirErr != nil:
		err = dirErr
	case os.Getenv(stateVariable) != "" && netns.Inside():
		status, err = run{checkout: filepath.Join(dir, "..", ".."), state: os.Getenv(stateVariable)}.inside(m)
	default:
		status, err = outside(filepath.Join(dir, "..", ".."))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "cluster:", err)
		return max(status, 1)
	}
	return status
}

// outside is the first process. It builds while modules can still be fetched, and it outlives a
// panic or a timeout of the tests.
func outside(checkout string) (status int, err error) {
	if os.Geteuid() != 0 {
		return 1, errors.New("a node needs root")
	}
	state, err := os.MkdirTemp("", "tailmoor-e2e-")
	if err != nil {
		return 1, err
	}
	r := run{checkout: checkout, state: state}
	finish, err := r.startSweeper()
	if err != nil {
		return 1, errors.Join(err, os.RemoveAll(state))
	}
	defer func() {
		passed := status == 0 && err == nil
		err = errors.Join(err, finish(passed))
		if !passed {
			fmt.Fprintln(os.Stderr, "cluster: the node's logs are in", r.path("log"))
		}
	}()
	if err := r.buildImages(); err != nil {
		return 1, err
	}
	if err := r.fetchSuite(); err != nil {
		return 1, err
	}
	programs, err := stock.Build(r.path("programs"))
	if err != nil {
		return 1, err
	}
	return netns.Rerun(
		stateVariable+"="+state, programs,
		"KUBECONFIG="+r.path("kubeconfig"), "KUBECACHEDIR="+r.path("kubecache"), "KUBERC=off",
		"NO_PROXY=*", "no_proxy=*", "GOPROXY=off",
	)
}

// startSweeper starts the process that cleans up. It acts when its input ends, and so also when this
// process is killed.
func (r run) startSweeper() (finish func(passed bool) error, err error) {
	if err := os.Mkdir(r.path("log"), 0o700); err != nil {
		return nil, err
	}
	sweeper := r.script("sweep")
	sweeper.Stderr = os.Stderr
	sweeper.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	input, err := sweeper.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := sweeper.Start(); err != nil {
		return nil, err
	}
	return func(passed bool) (err error) {
		if passed {
			_, err = io.WriteString(input, "passed")
		}
		if err := errors.Join(err, input.Close(), sweeper.Wait()); err != nil {
			return fmt.Errorf("cleaning up: %w", err)
		}
		return nil
	}, nil
}

// inside is the second process, in the network that the node takes over.
func (r run) inside(m *testing.M) (int, error) {
	// Set before the command line is parsed, so that -parallel still has the last word.
	if err := flag.Set("test.parallel", defaultParallel); err != nil {
		return 1, err
	}
	started, err := r.startNode()
	if err != nil {
		return 1, err
	}
	defer started.stop()
	current = started
	return m.Run(), nil
}

func (r run) path(elements ...string) string {
	return filepath.Join(append([]string{r.state}, elements...)...)
}

func (r run) script(verb string) *exec.Cmd {
	return exec.Command("bash", filepath.Join(r.checkout, "test", "cluster", "node.sh"), verb, r.state)
}
