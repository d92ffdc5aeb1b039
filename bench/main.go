//go:build linux

package main

import (
	"os"

	"github.com/tailmoor/tailmoor/bench/internal/harness"
	"github.com/tailmoor/tailmoor/bench/internal/overlay"
	"github.com/tailmoor/tailmoor/bench/internal/web"
)

func main() {
	os.Exit(harness.Main(
		web.Suite,
		overlay.Requests, overlay.Bulk, overlay.LongLink, overlay.DNS,
	))
}
