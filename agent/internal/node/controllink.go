package node

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptrace"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"tailscale.com/control/controlbase"
	"tailscale.com/control/controlclient"
	"tailscale.com/control/controlhttp/controlhttpcommon"
	"tailscale.com/control/ts2021"
	"tailscale.com/ipn/ipnlocal"
	"tailscale.com/net/netutil"
	"tailscale.com/tailcfg"
	"tailscale.com/types/key"
)

const (
	firstRedial = 200 * time.Millisecond
	lastRedial  = 5 * time.Second
)

// controlLink carries tsnet's requests to the control server, in place of
// tsnet's own dialer. That one tries ports 80 and 443 whatever the URL says,
// ignores certificate errors, asks Tailscale's servers for the address after a
// failure, waits up to 45 seconds between attempts, and hides their causes.
type controlLink struct {
	server *controlServer
	// report is told of each failure, and of each success as nil.
	report  func(error)
	lastKey atomic.Pointer[serverKey]

	// retrying ends before the node logs out, and open after that.
	retrying, open      context.Context
	stopRetrying, close context.CancelFunc
}

func newControlLink(cfg Config) (*controlLink, error) {
	server, err := newControlServer(cfg.Server, cfg.Roots)
	if err != nil {
		return nil, err
	}
	l := &controlLink{server: server, report: cfg.OnControl}
	if l.report == nil {
		l.report = func(error) {}
	}
	l.open, l.close = context.WithCancel(context.Background())
	l.retrying, l.stopRetrying = context.WithCancel(l.open)
	return l, nil
}

// install must run before the backend starts.
func (l *controlLink) install(backend *ipnlocal.LocalBackend) {
	newClient := func(opts controlclient.Options) (controlclient.Client, error) {
		plain := reportingTransport{next: l.server, report: l.report}
		noise := reportingTransport{next: l.noiseTransport(opts.GetMachinePrivateKey), report: l.report}
		opts.HTTPTestClient = &http.Client{Transport: plain, CheckRedirect: l.server.followsRedirect}
		opts.NoiseTestClient = &http.Client{Transport: noise}
		return controlclient.New(opts)
	}
	private.newControlClient.of(backend).Elem().Set(reflect.ValueOf(newClient))
}

// noiseTransport speaks HTTP/2 inside one Noise connection.
func (l *controlLink) noiseTransport(machineKey func() (key.MachinePrivate, error)) *http.Transport {
	transport := &http.Transport{
		Protocols:       new(http.Protocols),
		MaxConnsPerHost: 1,
		// A proxy may keep its side open when the server behind it has gone.
		HTTP2: &http.HTTP2Config{SendPingTimeout: controlSilence, PingTimeout: controlSilence},
		DialTLSContext: func(context.Context, string, string) (net.Conn, error) {
			machine, err := machineKey()
			if err != nil {
				return nil, err
			}
			return l.dialUntilConnected(machine)
		},
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	return transport
}

// dialUntilConnected keeps failures from tsnet, whose backoff they would raise.
func (l *controlLink) dialUntilConnected(machine key.MachinePrivate) (net.Conn, error) {
	for wait := firstRedial; ; wait = min(2*wait, lastRedial) {
		conn, err := l.dial(machine)
		if err == nil || l.retrying.Err() != nil {
			return conn, err
		}
		l.report(err)
		select {
		case <-l.retrying.Done():
			return nil, err
		case <-time.After(wait/2 + rand.N(wait/2)):
		}
	}
}

func (l *controlLink) dial(machine key.MachinePrivate) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(l.open, controlTimeout)
	defer cancel()
	server, err := l.currentKey(ctx)
	if err != nil {
		return nil, err
	}
	version := uint16(tailcfg.CurrentCapabilityVersion)
	greeting, finish, err := controlbase.ClientDeferred(machine, server.public, version)
	if err != nil {
		return nil, err
	}
	upgraded, err := l.upgrade(ctx, server, greeting)
	if err != nil {
		return nil, err
	}
	conn, err := finish(ctx, upgraded)
	if err != nil {
		upgraded.Close()
		return nil, fmt.Errorf("the Noise handshake failed; if the server has a new key, restart the agent: %w", err)
	}
	forget := context.AfterFunc(l.open, func() { conn.Close() })
	return ts2021.NewConn(conn, func() { forget() }), nil
}

// currentKey follows a server that comes back with a new key, if TLS proves it.
// Over plain HTTP, the first key is all that tells the server from another.
func (l *controlLink) currentKey(ctx context.Context) (serverKey, error) {
	if last := l.lastKey.Load(); last != nil && l.server.url.Scheme == "http" {
		return *last, nil
	}
	fetched, err := l.server.fetchKey(ctx)
	if err == nil {
		l.lastKey.Store(&fetched)
	}
	return fetched, err
}

// upgrade sends the first message of the Noise handshake, and returns the
// connection on which that goes on.
func (l *controlLink) upgrade(ctx context.Context, server serverKey, greeting []byte) (net.Conn, error) {
	var conn net.Conn
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { conn = info.Conn }}
	ctx = httptrace.WithClientTrace(ctx, trace)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, server.origin.String()+"/ts2021", nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Connection", "upgrade")
	request.Header.Set("Upgrade", controlhttpcommon.UpgradeHeaderValue)
	request.Header.Set(controlhttpcommon.HandshakeHeaderName, base64.StdEncoding.EncodeToString(greeting))
	response, err := l.server.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	stream, upgraded := response.Body.(io.ReadWriteCloser)
	if !upgraded {
		response.Body.Close()
		return nil, fmt.Errorf("%w; a proxy in front of the server must pass on the upgrade to %s",
			unexpectedAnswer(request, response), controlhttpcommon.UpgradeHeaderValue)
	}
	// The body may have read ahead, and only the connection has deadlines.
	return netutil.NewAltReadWriteCloserConn(stream, conn), nil
}

// reportingTransport reports the outcome of the requests that a node depends on.
type reportingTransport struct {
	next   http.RoundTripper
	report func(error)
}

func (t reportingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	needed := slices.Contains([]string{"/key", "/machine/register", "/machine/map"}, request.URL.Path)
	switch {
	case !needed || errors.Is(request.Context().Err(), context.Canceled):
	case err != nil:
		t.report(err)
	case response.StatusCode >= http.StatusBadRequest:
		t.report(unexpectedAnswer(request, response))
	case request.URL.Path != "/key":
		t.report(nil)
	}
	return response, err
}
