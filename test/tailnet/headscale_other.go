//go:build !linux

package tailnet

import "os/exec"

// dieWithParent has no counterpart outside Linux.
func dieWithParent(*exec.Cmd) {}
