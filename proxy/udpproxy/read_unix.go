//go:build unix

package udpproxy

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"

	"github.com/tailmoor/tailmoor/proxy/internal/netconn"
)

// kernelDatagramReader returns nil if from is no kernel socket.
func kernelDatagramReader(from io.Reader) datagramReader {
	udp, ok := from.(kernelSocket)
	if !ok {
		return nil
	}
	raw, err := udp.SyscallConn()
	if err != nil {
		return nil
	}
	var (
		buf   *datagramBuffer
		n     int
		errno error
	)
	try := func(fd uintptr) bool {
		buf = datagrams.Get().(*datagramBuffer)
		n, errno = netconn.Receive(fd, buf[:])
		if errors.Is(errno, syscall.EAGAIN) {
			datagrams.Put(buf)
			buf = nil
		}
		return buf != nil
	}
	return func() (*datagramBuffer, int, error) {
		buf = nil
		if err := raw.Read(try); err != nil {
			return datagrams.Get().(*datagramBuffer), 0, err
		}
		return buf, max(n, 0), os.NewSyscallError("read", errno)
	}
}

// kernelSocket is a [*net.UDPConn], or a type that embeds one.
type kernelSocket interface {
	syscall.Conn
	ReadFromUDP(b []byte) (int, *net.UDPAddr, error)
}
