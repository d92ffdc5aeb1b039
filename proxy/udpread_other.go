//go:build !unix

package proxy

import "io"

func kernelDatagramReader(io.Reader) datagramReader { return nil }
