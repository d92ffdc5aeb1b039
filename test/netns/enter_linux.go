package netns

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
)

// outerVariable holds the identity of the namespace that was left.
const outerVariable = "TAILMOOR_TEST_OUTER_NETNS"

// Enter runs this program again in a new network namespace and exits with its status. It returns
// only in that second process, with the loopback interface up. Call it first in TestMain.
func Enter() {
	if Inside() {
		if err := runIP(exec.Command("ip", "link", "set", "lo", "up")); err != nil {
			fmt.Fprintln(os.Stderr, "netns:", err)
			os.Exit(1)
		}
		return
	}
	status, err := Rerun()
	if err != nil {
		fmt.Fprintln(os.Stderr, "netns:", err)
	}
	os.Exit(status)
}

// Inside reports whether this process is the second one of [Enter] or [Rerun], or a child of it.
func Inside() bool {
	outer := os.Getenv(outerVariable)
	current, err := os.Readlink("/proc/self/ns/net")
	return err == nil && outer != "" && outer != current
}

// Rerun is the outer half of [Enter], for a TestMain that has work to do before and after. It adds
// env to the second process's environment, passes signals on, and returns the exit status.
func Rerun(env ...string) (int, error) {
	outer, err := os.Readlink("/proc/self/ns/net")
	if err != nil {
		return 1, err
	}
	self, err := os.Executable()
	if err != nil {
		return 1, err
	}
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Env = append(append(os.Environ(), env...), outerVariable+"="+outer)
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer signal.Stop(signals)
	// The parent-death signal is tied to the thread that starts the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return 1, fmt.Errorf("making a network namespace, which needs root: %w", err)
	}
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	for {
		select {
		case received := <-signals:
			_ = cmd.Process.Signal(received) // It may have just ended.
		case err := <-done:
			return exitStatus(err)
		}
	}
}

func exitStatus(err error) (int, error) {
	if err == nil {
		return 0, nil
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return exit.ExitCode(), nil
	}
	return 1, err
}
