package demo

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// binary is the demo, built as `make demo` builds it.
var binary string

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them can run than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	dir, err := os.MkdirTemp("", "demo-test-")
	if err == nil {
		binary = filepath.Join(dir, "demo")
		build := exec.Command("go", "build", "-ldflags=-s -w", "-o", binary, "../../../test/demo")
		build.Stderr = os.Stderr
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		err = build.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "building the demo:", err)
		os.Exit(1)
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(func(status int) {
		_ = os.RemoveAll(dir)
		os.Exit(status)
	}))
}

// process is a demo that a test started.
type process struct {
	access
	t        *testing.T
	cmd      *exec.Cmd
	tmp, out string
	log      string
	exited   chan struct{}
}

// launch starts the demo, on the manifests in input if there are any.
func launch(t *testing.T, input string, args ...string) *process {
	t.Helper()
	dir := t.TempDir()
	p := &process{
		t:      t,
		out:    filepath.Join(dir, "the output"),
		log:    filepath.Join(dir, "log"),
		exited: make(chan struct{}),
	}
	var err error
	// t.TempDir is too long for Headscale's socket.
	p.tmp, err = os.MkdirTemp("", "d")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(p.tmp) })
	log, err := os.Create(p.log)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	if input != "" {
		args = append(args, "-f", "-")
	}
	p.cmd = exec.CommandContext(t.Context(), binary, append(args, "--out", p.out)...)
	p.cmd.Stdin = strings.NewReader(input)
	p.cmd.Stdout = log
	p.cmd.Stderr = log
	p.cmd.Env = append(os.Environ(), "TMPDIR="+p.tmp)
	p.cmd.Cancel = func() error { return p.cmd.Process.Signal(os.Interrupt) }
	p.cmd.WaitDelay = patience
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // wait reads the status.
	}()
	t.Cleanup(func() {
		<-p.exited
		if t.Failed() {
			t.Logf("the demo printed:\n%s", p.output())
		}
	})
	return p
}

// ready waits for demo.json.
func (p *process) ready() *process {
	p.t.Helper()
	err := until(p.t.Context(), 3*patience, func(context.Context) error {
		text, err := os.ReadFile(filepath.Join(p.out, "demo.json"))
		if err == nil {
			if err := json.Unmarshal(text, &p.access); err != nil {
				return finalError{err}
			}
		}
		select {
		case <-p.exited:
			return finalError{fmt.Errorf("the demo ended: %s", p.cmd.ProcessState)}
		default:
			return err
		}
	})
	if err != nil {
		p.t.Fatal(err)
	}
	return p
}

// ends expects the demo to exit with this status, and to leave no file behind.
func (p *process) ends(status int) *process {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(3 * patience):
		p.t.Fatal("the demo is still running")
	}
	if got := p.cmd.ProcessState.ExitCode(); got != status {
		p.t.Errorf("exit status %d, want %d", got, status)
	}
	if left, _ := os.ReadDir(p.tmp); len(left) > 0 {
		p.t.Errorf("it left %v behind", left)
	}
	return p
}

func (p *process) output() string {
	text, _ := os.ReadFile(p.log)
	return string(text)
}

// says expects each phrase in the output, however it is spaced.
func (p *process) says(phrases ...string) {
	p.t.Helper()
	contains(p.t, strings.Join(strings.Fields(p.output()), " "), phrases...)
}

func contains(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is missing from: %s", phrase, text)
		}
	}
}

// dial connects through the SOCKS5 proxy. Library clients hide CloseWrite, so this is by hand.
func (p *process) dial(ctx context.Context, _, address string) (net.Conn, error) {
	host, port, _ := net.SplitHostPort(address)
	number, _ := strconv.Atoi(port)
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.SOCKS5)
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Now().Add(patience))
	request := append([]byte{5, 1, 0, 5, 1, 0, 3, byte(len(host))}, host...)
	_, _ = conn.Write(append(request, byte(number>>8), byte(number)))
	reply := make([]byte, 12)
	if _, err := io.ReadFull(conn, reply); err != nil || reply[3] != 0 {
		_ = conn.Close()
		return nil, fmt.Errorf("SOCKS5 reply %d to %s (%w)", reply[3], address, err)
	}
	return conn, nil
}

func (p *process) get(url string) string {
	p.t.Helper()
	bundle, err := os.ReadFile(p.CAFile)
	if err != nil {
		p.t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	client := http.Client{
		Transport: &http.Transport{
			DialContext:       p.dial,
			TLSClientConfig:   &tls.Config{RootCAs: roots},
			DisableKeepAlives: true,
		},
	}
	response, err := client.Get(url)
	if err != nil {
		p.t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

// roundTrip sends all of data, half-closes, and only then expects an answer to end.
func (p *process) roundTrip(address string, data []byte) []byte {
	p.t.Helper()
	conn, err := p.dial(p.t.Context(), "tcp", address)
	if err != nil {
		p.t.Fatal(err)
	}
	defer conn.Close()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_, _ = io.Copy(conn, bytes.NewReader(data))
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	answer, err := io.ReadAll(conn)
	<-sent
	if err != nil {
		p.t.Fatal(err)
	}
	return answer
}

// serve runs a TCP server on loopback for as long as the test lasts.
func serve(t *testing.T, handle func(net.Conn)) netip.AddrPort {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return netip.MustParseAddrPort(listener.Addr().String())
}
