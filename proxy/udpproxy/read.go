package udpproxy

import (
	"io"
	"sync"
)

type datagramBuffer [maxDatagram]byte

var datagrams = sync.Pool{New: func() any { return new(datagramBuffer) }}

// datagramReader returns the next datagram in a buffer that belongs back in
// datagrams, even after an error.
type datagramReader func() (buf *datagramBuffer, n int, err error)

// newDatagramReader takes a buffer only once there is a datagram for it, if from can
// tell. Most flows are silent, and a thousand of them would otherwise hold 128 MiB.
func newDatagramReader(from io.Reader) datagramReader {
	if read := kernelDatagramReader(from); read != nil {
		return read
	}
	waiter, _ := from.(interface{ AwaitDatagram() })
	return func() (*datagramBuffer, int, error) {
		if waiter != nil {
			waiter.AwaitDatagram()
		}
		buf := datagrams.Get().(*datagramBuffer)
		n, err := from.Read(buf[:])
		return buf, n, err
	}
}
