//go:build !linux

package meminfo

// Of returns the zero Info.
func Of(uintptr) Info { return Info{} }
