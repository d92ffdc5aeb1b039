//go:build unix

package netconn

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Kernel returns the TCP socket that c is, or nil. A wrapper that leaves reads and writes alone
// can offer its socket with a method TCPSocket.
func Kernel(c io.Reader) *net.TCPConn {
	if wrapper, ok := c.(interface{ TCPSocket() *net.TCPConn }); ok {
		return wrapper.TCPSocket()
	}
	socket, _ := c.(*net.TCPConn)
	return socket
}

// awaitReadable waits until a [Kernel] socket has data or has ended. It must not peek, since
// a socket reports a reset only once.
func awaitReadable(c io.Reader) {
	socket := Kernel(c)
	if socket == nil {
		return
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return
	}
	asked := false
	_ = raw.Read(func(fd uintptr) bool { // A failure shows in the caller's read.
		if asked {
			return true
		}
		asked = true
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return ready != 0
	})
}

// Direct returns what reads and writes as c does. For a [Kernel] socket it uses [Receive] and [Send],
// and also has a method Poll.
func Direct(c io.ReadWriter) io.ReadWriter {
	socket := Kernel(c)
	if socket == nil {
		return c
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return c
	}
	d := &direct{socket: socket, raw: raw}
	d.reading.attempt = d.reading.receive
	d.polling.attempt = func(fd uintptr) bool {
		d.polling.receive(fd)
		return true
	}
	d.writing.attempt = d.writing.send
	return d
}

type direct struct {
	socket                    *net.TCPConn
	raw                       syscall.RawConn
	reading, polling, writing call
}

// call keeps the argument and the results of its callback, so that it allocates nothing.
type call struct {
	attempt func(fd uintptr) (done bool)

	mu   sync.Mutex
	rest []byte
	err  error
}

func (d *direct) Read(p []byte) (int, error) { return d.read(&d.reading, p) }

// Poll is a Read that fails with [os.ErrDeadlineExceeded] instead of waiting.
func (d *direct) Poll(p []byte) (int, error) { return d.read(&d.polling, p) }

func (d *direct) read(c *call, p []byte) (int, error) {
	n, err := c.run(d.raw.Read, p)
	switch {
	case n == 0 && err == nil && len(p) > 0:
		return 0, io.EOF
	case errors.Is(err, syscall.EAGAIN):
		return 0, os.ErrDeadlineExceeded
	}
	return n, Failure(d.socket, "read", err)
}

func (d *direct) Write(p []byte) (int, error) {
	n, err := d.writing.run(d.raw.Write, p)
	return n, Failure(d.socket, "write", err)
}

func (c *call) run(poller func(func(uintptr) bool) error, p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rest = p
	err := poller(c.attempt)
	n := len(p) - len(c.rest)
	c.rest = nil
	if err != nil {
		return n, err
	}
	return n, c.err
}

func (c *call) receive(fd uintptr) bool {
	c.advance(Receive(fd, c.rest))
	return !errors.Is(c.err, syscall.EAGAIN)
}

func (c *call) send(fd uintptr) bool {
	c.advance(Send(fd, c.rest))
	for c.err == nil && len(c.rest) > 0 {
		c.advance(Send(fd, c.rest))
	}
	return !errors.Is(c.err, syscall.EAGAIN)
}

func (c *call) advance(n int, err error) {
	c.rest = c.rest[max(n, 0):]
	c.err = err
}

// Failure words an error of [Receive], [Send] or a [syscall.RawConn] as the socket's own methods would.
func Failure(socket net.Conn, op string, err error) error {
	if err == nil {
		return nil
	}
	cause := os.NewSyscallError(op, err)
	if ofPoller, ok := errors.AsType[*net.OpError](err); ok {
		cause = ofPoller.Err
	}
	local := socket.LocalAddr()
	return &net.OpError{Op: op, Net: local.Network(), Source: local, Addr: socket.RemoteAddr(), Err: cause}
}
