//go:build linux

package main

import (
	"os"

	"github.com/tailmoor/tailmoor/bench/internal/harness"
)

func main() {
	os.Exit(harness.Main())
}
