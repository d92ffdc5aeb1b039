// Package command lets the programs in cmd/ reach the command line, which is in controller/internal/cli.
package command
