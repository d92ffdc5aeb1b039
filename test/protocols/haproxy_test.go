//go:build e2e

package protocols

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/tcpproxy"
)

// HAProxy inherits its listeners. The first says which addresses it was told,
// and the second leads to a server that speaks first. It logs a line for each
// connection to the third, with the number of its error.
const haproxyConfig = `
global
	maxconn 32
defaults
	timeout client 40s
	timeout server 40s
	timeout connect 40s
frontend addresses
	mode http
	bind fd@3 accept-proxy
	http-request return status 200 content-type text/plain lf-string "%%[src] %%[src_port] %%[dst] %%[dst_port]"
listen greeting
	mode tcp
	bind fd@4 accept-proxy
	server greeter %s
frontend probed
	mode tcp
	bind fd@5 accept-proxy
	log stdout format raw daemon
	log-format "error %%[fc_err]"
	error-log-format "error %%[fc_err]"
`

// startHAProxy returns the addresses of the three listeners, and the log.
func startHAProxy(t *testing.T, greeter string) (addresses []string, log io.Reader) {
	program, err := exec.LookPath("haproxy")
	if err != nil {
		t.Fatalf("this test needs HAProxy (Debian: haproxy): %v", err)
	}
	config := filepath.Join(t.TempDir(), "haproxy.cfg")
	check(t, os.WriteFile(config, fmt.Appendf(nil, haproxyConfig, greeter), 0o600))
	cmd := exec.CommandContext(t.Context(), program, "-db", "-f", config)
	for range 3 {
		l := listen(t, "127.0.0.1:0")
		file, err := l.(*net.TCPListener).File()
		check(t, err)
		defer file.Close()
		defer l.Close()
		addresses = append(addresses, l.Addr().String())
		cmd.ExtraFiles = append(cmd.ExtraFiles, file)
	}
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	cmd.Stderr = t.Output()
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	check(t, stdout.(*os.File).SetReadDeadline(time.Now().Add(patience)))
	return addresses, stdout
}

// dialThrough connects to backend through a forwarder that listens on front.
func dialThrough(t *testing.T, front, backend string) net.Conn {
	l := listen(t, front)
	f := tcpproxy.NewForwarder(
		proxy.Destination{ProxyProtocol: true, Dial: func(ctx context.Context) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", backend)
		}},
		tcpproxy.Options{},
	)
	go func() { _ = f.Serve(l) }()
	t.Cleanup(func() { _ = f.Shutdown(t.Context()) })
	c, err := net.Dial("tcp", l.Addr().String())
	check(t, err)
	t.Cleanup(func() { c.Close() })
	check(t, c.SetDeadline(time.Now().Add(patience)))
	return c
}

func expectLine(t *testing.T, r io.Reader, want string) {
	t.Helper()
	if got, err := bufio.NewReader(r).ReadString('\n'); got != want {
		t.Errorf("got %q (%v), want %q", got, err, want)
	}
}

func TestHAProxyUnderstandsThePROXYHeader(t *testing.T) {
	greeter := listen(t, "127.0.0.1:0")
	go func() {
		if c, err := greeter.Accept(); err == nil {
			fmt.Fprintln(c, "220 ready")
			c.Close()
		}
	}()
	addresses, log := startHAProxy(t, greeter.Addr().String())

	for family, front := range map[string]string{"IPv4": "127.0.0.2:0", "IPv6": "[::1]:0"} {
		t.Run(family, func(t *testing.T) {
			c := dialThrough(t, front, addresses[0])
			fmt.Fprint(c, "GET / HTTP/1.1\r\nHost: example.test\r\n\r\n")
			resp, err := http.ReadResponse(bufio.NewReader(c), nil)
			check(t, err)
			src := c.LocalAddr().(*net.TCPAddr)
			dst := c.RemoteAddr().(*net.TCPAddr)
			expectLine(t, resp.Body, fmt.Sprintf("%s %d %s %d", src.IP, src.Port, dst.IP, dst.Port))
		})
	}
	t.Run("the server speaks first", func(t *testing.T) {
		expectLine(t, dialThrough(t, "127.0.0.1:0", addresses[1]), "220 ready\n")
	})
	t.Run("the probe is no error", func(t *testing.T) {
		if outcome, err := tcpproxy.ProbeProxyProtocol(
			t.Context(),
			nil,
			addresses[2],
		); outcome != envelope.ProbeReachable {
			t.Fatalf("the probe gave %s: %v", outcome, err)
		}
		expectLine(t, log, "error 0\n")
	})
}
