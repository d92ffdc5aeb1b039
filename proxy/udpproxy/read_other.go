//go:build !unix

package udpproxy

import "io"

func kernelDatagramReader(io.Reader) datagramReader { return nil }
