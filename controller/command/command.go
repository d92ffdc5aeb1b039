package command

import "github.com/tailmoor/tailmoor/controller/internal/cli"

// Controller runs this process as `controller`, and returns its exit status.
func Controller(version string) int { return cli.Main(cli.Controller, version) }

// Plugin runs this process as `kubectl tailmoor`, and returns its exit status.
func Plugin(version string) int { return cli.Main(cli.Plugin, version) }
