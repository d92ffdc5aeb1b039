//go:build !unix

package buffer

import "io"

func (*Reader) socketRead(io.Reader) func() ([]byte, error) { return nil }
