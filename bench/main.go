//go:build linux

package main

import (
	"os"

	"github.com/tailmoor/tailmoor/bench/internal/commands"
	"github.com/tailmoor/tailmoor/bench/internal/harness"
	"github.com/tailmoor/tailmoor/bench/internal/whole"
)

func main() {
	os.Exit(harness.Main(
		whole.Headline, whole.Latency, whole.Memory, whole.Others, whole.Crowd, whole.DNS,
		commands.Suite,
	))
}
