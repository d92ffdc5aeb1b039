//go:build !linux

package sockets

import (
	"syscall"
	"time"
)

func bound(syscall.RawConn) {}

func grow(syscall.RawConn, int64) int64 { return baseBuffer }

func measure(raw syscall.RawConn) (s sample, open bool) {
	return sample{at: time.Now()}, raw.Control(func(uintptr) {}) == nil
}

func allowReuse(_, _ string, _ syscall.RawConn) error { return nil }
