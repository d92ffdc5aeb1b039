//go:build linux

package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tailmoor/tailmoor/test/netns"
)

const (
	startPatience = time.Minute
	stopPatience  = 5 * time.Second
	// logTail is how much of a program's output goes into an error.
	logTail = 4000
)

// Command is a program to run, in the suite's folder. Its environment has only
// PATH, HOME and Env, so that a GOGC or a proxy in the user's has no effect.
type Command struct {
	// Program is looked for by [Bench.Path].
	Program string
	Args    []string
	Env     []string
	// Host is nil for the harness's own network.
	Host *netns.Namespace
	// Measured puts it on the core that is kept free.
	Measured bool
}

// Process is a running program, with the children that it has started.
type Process struct {
	name, log string
	pid       int
	// exited and outcome are for one that [Bench.Start] has started.
	exited  chan struct{}
	outcome *os.ProcessState
}

// Path returns where a program is, which is among those that `make bench` built, or else on the PATH.
func (b *Bench) Path(program string) string {
	path, err := exec.LookPath(filepath.Join(b.opts.programs, program))
	if err != nil {
		path, err = exec.LookPath(program)
	}
	if err != nil {
		b.TB.Fatalf("%s is neither in %s nor on the PATH: `make bench` builds or installs it", program, b.opts.programs)
	}
	return Must(filepath.Abs(path))
}

func (b *Bench) command(ctx context.Context, c Command) *exec.Cmd {
	args := append([]string{b.Path(c.Program)}, c.Args...)
	if c.Measured {
		args = append([]string{"taskset", "--cpu-list", b.core}, args...)
	}
	if c.Host != nil {
		args = c.Host.Command(args[0], args[1:]...).Args
	}
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir = b.Dir
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + b.Dir}, c.Env...)
	// SIGTERM lets a server take its workers along.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	return cmd
}

// Output runs a command to its end, and returns all that it printed.
func (b *Bench) Output(ctx context.Context, c Command) (string, error) {
	out, err := b.command(ctx, c).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", c.Program, err, out[max(0, len(out)-logTail):])
	}
	return string(out), err
}

// Start runs a command until it is stopped or the suite ends.
func (b *Bench) Start(c Command) *Process {
	cmd := b.command(context.Background(), c)
	log := Must(os.CreateTemp(b.Dir, filepath.Base(c.Program)+"-*.log"))
	defer log.Close()
	cmd.Stdout = log
	cmd.Stderr = log
	Check(cmd.Start())
	p := &Process{name: c.Program, log: log.Name(), pid: cmd.Process.Pid, exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // The state says more.
		p.outcome = cmd.ProcessState
	}()
	b.TB.Cleanup(func() {
		p.Stop()
		if b.TB.Failed() {
			b.TB.Logf("The log of %s ends:\n%s", p.name, p.Log())
		}
	})
	return p
}

// Adopt moves a process that a fixture has started, and will stop, to the core that is kept free.
func (b *Bench) Adopt(name string, pid int) *Process {
	Must(b.Output(b.TB.Context(), Command{
		Program: "taskset", Args: []string{"--all-tasks", "--cpu-list", "--pid", b.core, strconv.Itoa(pid)},
	}))
	return &Process{name: name, pid: pid}
}

// Stop ends the process, by force if need be. It may be called again.
func (p *Process) Stop() {
	if p.alive() != nil {
		return
	}
	// Both signals can fail only for a process that has just ended.
	_ = syscall.Kill(p.pid, syscall.SIGTERM)
	select {
	case <-p.exited:
	case <-time.After(stopPatience):
		_ = syscall.Kill(-p.pid, syscall.SIGKILL)
		<-p.exited
	}
}

// Log returns the end of what the process has printed.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.log) // It only adds to an error.
	return string(text[max(0, len(text)-logTail):])
}

func (p *Process) alive() error {
	select {
	case <-p.exited:
		return fmt.Errorf("%s has ended (%v):\n%s", p.name, p.outcome, p.Log())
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

// family lists the process, and the members of a group that it leads.
func (p *Process) family() (pids []int) {
	entries, _ := os.ReadDir("/proc") // Without it no time is counted, which is an error.
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if group, err := syscall.Getpgid(pid); err == nil && (group == p.pid || pid == p.pid) {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

// ResidentMiB returns the memory of the process.
func (p *Process) ResidentMiB() float64 { return p.statusMiB("VmRSS") }

// PeakMiB returns the most that the process has had resident, even after it has ended.
func (p *Process) PeakMiB() float64 {
	if p.alive() != nil {
		return float64(p.outcome.SysUsage().(*syscall.Rusage).Maxrss) / 1024
	}
	return p.statusMiB("VmHWM")
}

func (p *Process) statusMiB(field string) float64 {
	Check(p.alive())
	status := Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", p.pid)))
	_, rest, _ := strings.Cut(string(status), "\n"+field+":")
	var kib float64
	Must(fmt.Sscan(rest, &kib))
	return kib / 1024
}
