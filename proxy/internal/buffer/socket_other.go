//go:build !unix

package buffer

import "io"

func (*Reader) socketRead(io.Reader) func() (int, error) { return nil }
