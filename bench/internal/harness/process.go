//go:build linux

package harness

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	startPatience = time.Minute
	stopPatience  = 5 * time.Second
)

// Command is a program to run, in the suite's folder. Its environment has only
// PATH, HOME and Env, so that a GOGC or a proxy in the user's has no effect.
type Command struct {
	// Program is looked for among those that `make bench` built, and then on the PATH.
	Program string
	Args    []string
	Env     []string
	// Measured puts it on the core that is kept free.
	Measured bool
}

// Process is a running program, with the children that it has started.
type Process struct {
	name, log string
	cmd       *exec.Cmd
	exited    chan struct{}
}

func (b *Bench) command(ctx context.Context, c Command) (*exec.Cmd, error) {
	path, err := exec.LookPath(filepath.Join(b.opts.programs, c.Program))
	if err != nil {
		path, err = exec.LookPath(c.Program)
	}
	if err != nil {
		return nil, fmt.Errorf(
			"%s is neither in %s nor on the PATH: `make bench` builds or installs it",
			c.Program,
			b.opts.programs,
		)
	}
	path, err = filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, path, c.Args...)
	if c.Measured {
		cmd = exec.CommandContext(ctx, "taskset", append([]string{"--cpu-list", b.core, path}, c.Args...)...)
	}
	cmd.Dir = b.Dir
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + b.Dir}, c.Env...)
	// SIGTERM lets a server take its workers along.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	return cmd, nil
}

// Output runs a command to its end, and returns all that it printed.
func (b *Bench) Output(ctx context.Context, c Command) (string, error) {
	cmd, err := b.command(ctx, c)
	if err != nil {
		return "", err
	}
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", c.Program, err, out)
	}
	return string(out), nil
}

// Start runs a command until it is stopped or the suite ends.
func (b *Bench) Start(c Command) (*Process, error) {
	cmd, err := b.command(context.Background(), c)
	if err != nil {
		return nil, err
	}
	log, err := os.CreateTemp(b.Dir, filepath.Base(c.Program)+"-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout = log
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{name: c.Program, log: log.Name(), cmd: cmd, exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // The outcome is in cmd.ProcessState.
	}()
	b.processes = append(b.processes, p)
	return p, nil
}

// Stop ends the process, by force if need be. It may be called again.
func (p *Process) Stop() {
	if p.alive() != nil {
		return
	}
	// Both signals can fail only for a process that has just ended.
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-p.exited:
	case <-time.After(stopPatience):
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
		<-p.exited
	}
}

// Log returns the end of what the process has printed.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.log) // It only adds to an error.
	return string(text[max(0, len(text)-4000):])
}

func (p *Process) alive() error {
	select {
	case <-p.exited:
		return fmt.Errorf("%s has ended (%v):\n%s", p.name, p.cmd.ProcessState, p.Log())
	default:
		return nil
	}
}

// Await calls ready until that succeeds, and fails if the process ends first.
func (p *Process) Await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return p.alive()
		case <-ctx.Done():
			return fmt.Errorf("%s did not become ready: %w\n%s", p.name, err, p.Log())
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// CPU returns the user and system time of the process and its living children.
func (p *Process) CPU() (total time.Duration, err error) {
	if err := p.alive(); err != nil {
		return 0, err
	}
	for _, pid := range p.family() {
		// This is clock_getcpuclockid(3). It counts nanoseconds, where /proc counts ticks.
		const schedulerClock = 2
		var spent unix.Timespec
		if err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &spent); err != nil {
			return 0, fmt.Errorf("read the CPU time of %s: %w", p.name, err)
		}
		total += time.Duration(spent.Nano())
	}
	return total, nil
}

// family lists the members of the process's group.
func (p *Process) family() (pids []int) {
	entries, _ := os.ReadDir("/proc") // Without it no time is counted, which is an error.
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if group, err := syscall.Getpgid(pid); err == nil && group == p.cmd.Process.Pid {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

// RSS returns the resident MiB of the process, now and at its peak.
func (p *Process) RSS() (now, peak float64, err error) {
	if err := p.alive(); err != nil {
		return 0, 0, err
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	if err != nil {
		return 0, 0, err
	}
	field := func(name string) (float64, error) {
		var kib float64
		_, rest, _ := strings.Cut(string(status), "\n"+name+":")
		_, err := fmt.Sscan(rest, &kib)
		return kib / 1024, err
	}
	now, errNow := field("VmRSS")
	peak, errPeak := field("VmHWM")
	return now, peak, errors.Join(errNow, errPeak)
}

// FreeAddress returns a loopback address whose TCP port nothing listens on.
func FreeAddress() (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return l.Addr().String(), l.Close()
}
