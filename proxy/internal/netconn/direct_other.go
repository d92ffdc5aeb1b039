//go:build !unix

package netconn

import "io"

// Direct returns c, since this system has no calls that never wait.
func Direct(c io.ReadWriter) io.ReadWriter { return c }

func awaitReadable(io.Reader) {}
