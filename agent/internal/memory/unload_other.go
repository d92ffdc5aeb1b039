//go:build !linux

package memory

// Unload does nothing on this system.
func Unload([]byte) {}
