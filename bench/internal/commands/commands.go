//go:build linux

package commands

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/tailmoor/tailmoor/bench/internal/harness"
	"github.com/tailmoor/tailmoor/test/pki"
)

// sizes are the numbers of ingresses.
var sizes = []int{10, 5000}

// command is one that must print want, which is about the first ingress.
type command struct {
	name string
	args []string
	want string
}

var commands = []command{
	{"render", []string{"render", "-f", manifestFile}, firstHost},
	{"doctor", []string{"doctor"}, firstName},
	{"who_can", []string{"who-can", firstHost}, "demo@"},
}

// Suite has the elapsed seconds of each command at each size.
var Suite = harness.Suite{Name: "Commands", Rounds: 3, Run: run, Figures: figures()}

func (c command) figure(size int) string { return fmt.Sprint(c.name, "_", size) }

func figures() (all []harness.Figure) {
	for _, c := range commands {
		for _, size := range sizes {
			about := fmt.Sprintf("`%s` with %d ingresses, in seconds", c.args[0], size)
			all = append(all, harness.Figure{Name: c.figure(size), About: about})
		}
	}
	return all
}

func run(b *harness.Bench) {
	var live *cluster
	for _, size := range sizes {
		text := manifests("https://headscale.example.com", pki.NewCA("headscale").PEM(), size)
		b.WriteFile(manifestFile, []byte(text))
		for _, c := range commands {
			if !b.Wants(c.figure(size)) {
				continue
			}
			if c.name != "render" {
				if live == nil {
					live = startCluster(b)
				}
				live.grow(size)
			}
			var seconds harness.Samples
			for range b.Rounds() {
				seconds = append(seconds, c.time(b))
			}
			b.Record(c.figure(size), seconds)
		}
	}
}

func (c command) time(b *harness.Bench) float64 {
	start := time.Now()
	out, err := b.Output(b.TB.Context(), harness.Command{
		Program: "controller", Args: c.args, Env: []string{"KUBECONFIG=" + kubeconfigFile}, Measured: true,
	})
	elapsed := time.Since(start)
	// Status 1 is a finding. No kubelet runs the agents, and the policy has no room for 5,000 ingresses.
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 {
		harness.Check(err)
	}
	if !strings.Contains(out, c.want) {
		b.TB.Fatalf("%s did not print %q: %v\n%.2000s", c.name, c.want, err, out)
	}
	return elapsed.Seconds()
}
