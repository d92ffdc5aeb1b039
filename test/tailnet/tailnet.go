package tailnet

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/tailmoor/tailmoor/controller/test/headscale"
)

// BaseDomain is the MagicDNS domain: a node is <given name>.tailnet.test.
const BaseDomain = "tailnet.test"

// patience bounds each wait, generously, for callers whose context has no deadline.
const patience = 2 * time.Minute

// Dialect is a release of Headscale for the stand-in to imitate.
type Dialect string

// The dialects.
const (
	V028 Dialect = "0.28"
	V029 Dialect = "0.29"
	V030 Dialect = "0.30"
)

// Options configures a tailnet. The zero value is HTTPS on loopback, with the
// policy in the database and none stored yet, which allows everything.
type Options struct {
	// Addr is the IPv4 address to listen on. Use one other than 127.0.0.1 only
	// inside a private network namespace.
	Addr netip.Addr
	// PlainHTTP serves control and the API without TLS. Clients then need no CA.
	PlainHTTP bool
	// Dialect, if set, selects the stand-in even when HEADSCALE_BIN is set.
	Dialect Dialect
	// FileMode keeps the policy in a file, where the API cannot change it.
	FileMode bool
	// Policy is the first policy, if any.
	Policy string
	// SplitDNS maps a zone to the addresses of its name servers.
	SplitDNS map[string][]string
	// CertDomains are names that tailscaled may serve HTTPS for. Real Headscale
	// has no such setting.
	CertDomains []string
	// OfflineAfter shortens the 10 s for which the stand-in still counts a
	// departed node as online. Real Headscale has no such setting.
	OfflineAfter time.Duration
	// Logf receives the logs of the relay and of peers.
	Logf func(format string, args ...any)
}

// Tailnet is a running tailnet. Its methods are safe for concurrent use.
type Tailnet struct {
	// URL is the login URL and the base of the API.
	URL string
	// APIKey is for the code under test. It is good for 90 days.
	APIKey string
	// CAPEM verifies the control server and the relay, and CAFile holds it.
	CAPEM  []byte
	CAFile string
	// Client is for the test itself. It has a key of its own, and its calls are
	// neither logged nor subject to faults.
	Client *headscale.Client
	// Real reports whether the control server is a real Headscale.
	Real bool

	logf     func(format string, args ...any)
	dir      string
	adminKey string
	http     *http.Client
	relay    *relay
	front    *front

	userMu sync.Mutex // makes looking for a user and creating it one step

	mu      sync.Mutex
	backend backend
	members []io.Closer // peers and devices
	stopped bool
	closed  bool
}

// backend is a control server. It starts out running.
type backend interface {
	http.Handler
	newAPIKey(ctx context.Context) (string, error)
	// stop and resume alternate, and are called with no request in flight.
	stop() error
	resume(ctx context.Context) error
}

// TB is the part of [testing.TB] that [New] uses.
type TB interface {
	Helper()
	Context() context.Context
	Cleanup(func())
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// New starts a tailnet that lasts as long as the test.
func New(tb TB, options Options) *Tailnet {
	tb.Helper()
	t, err := Start(tb.Context(), options)
	if err != nil {
		tb.Fatalf("%v", err)
	}
	tb.Cleanup(func() {
		if err := t.Close(); err != nil {
			tb.Errorf("closing the tailnet: %v", err)
		}
	})
	return t
}

// Start returns a tailnet that is ready for use. The context bounds only the start.
func Start(ctx context.Context, options Options) (*Tailnet, error) {
	Isolate()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	t := &Tailnet{CAPEM: authority().PEM(), logf: options.Logf}
	if t.logf == nil {
		t.logf = func(string, ...any) {}
	}
	err := t.listen(options)
	if err == nil {
		err = t.open(ctx, options)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting the tailnet: %w", err), t.Close())
	}
	return t, nil
}

func (t *Tailnet) listen(options Options) (err error) {
	addr := cmp.Or(options.Addr, loopback)
	if !addr.Is4() || !addr.IsLoopback() && !addr.IsPrivate() {
		return fmt.Errorf("%s is not a loopback or private IPv4 address", addr)
	}
	t.dir, err = os.MkdirTemp("", "tailnet-")
	if err != nil {
		return err
	}
	t.CAFile = filepath.Join(t.dir, "ca.pem")
	if err := os.WriteFile(t.CAFile, t.CAPEM, 0o600); err != nil {
		return err
	}
	serverTLS := &tls.Config{Certificates: []tls.Certificate{authority().Issue(addr.String()).TLS}}
	t.relay, err = startRelay(addr, serverTLS, options.PlainHTTP, t.logf)
	if err != nil {
		return err
	}
	scheme := "https"
	if options.PlainHTTP {
		scheme = "http"
		serverTLS = nil
	}
	t.front, err = startFront(addr, serverTLS)
	if err != nil {
		return err
	}
	t.URL = scheme + "://" + t.front.listener.addr().String()
	t.http = &http.Client{
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: authority().Pool()}, DisableKeepAlives: true},
	}
	return nil
}

func (t *Tailnet) open(ctx context.Context, options Options) (err error) {
	binary := os.Getenv("HEADSCALE_BIN")
	t.Real = binary != "" && options.Dialect == ""
	if t.Real {
		t.backend, err = startHeadscale(ctx, binary, t.dir, t.URL, t.relay.derpMap, options)
	} else {
		t.backend, err = startStandIn(t.URL, t.relay.derpMap, options)
	}
	if err != nil {
		return err
	}
	t.front.open(t.backend)
	t.adminKey, err = t.backend.newAPIKey(ctx)
	if err != nil {
		return err
	}
	t.Client, err = headscale.New(headscale.Config{
		URL:     t.URL + adminPath,
		APIKey:  t.adminKey,
		CAPEM:   t.CAPEM,
		Timeout: patience,
	})
	if err != nil {
		return err
	}
	t.APIKey, err = t.Client.CreateAPIKey(ctx, time.Now().Add(keyLifetime))
	if err != nil {
		return err
	}
	if options.Policy == "" || options.FileMode {
		return nil
	}
	return t.SetPolicy(ctx, options.Policy)
}

// Stop takes the control server and its API down: connections to them are reset.
// The relay stays, so peers that know each other can go on talking.
func (t *Tailnet) Stop() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stopped || t.backend == nil {
		return nil
	}
	t.stopped = true
	t.front.listener.down()
	return t.backend.stop()
}

// Resume brings the control server back at the same URL, with what it had stored.
func (t *Tailnet) Resume(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return errClosed
	}
	if !t.stopped {
		return nil
	}
	if err := t.backend.resume(ctx); err != nil {
		return err
	}
	t.stopped = false
	t.front.open(t.backend)
	return nil
}

// Ports returns where the tailnet listens: on TCP for control and the relay, and on UDP for STUN.
func (t *Tailnet) Ports() (control, relay, stun uint16) {
	return t.front.listener.addr().Port(), t.relay.listener.addr().Port(), t.relay.stunPort()
}

var errClosed = errors.New("the tailnet is closed")

// adopt makes a peer or device end with the tailnet at the latest.
func (t *Tailnet) adopt(member io.Closer) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return errors.Join(errClosed, member.Close())
	}
	t.members = append(t.members, member)
	return nil
}

// Close ends the tailnet with all its peers and devices, and removes its files.
func (t *Tailnet) Close() error {
	t.mu.Lock()
	members, again := t.members, t.closed
	t.closed = true
	t.mu.Unlock()
	if again {
		return nil
	}
	var errs []error
	for _, member := range slices.Backward(members) {
		errs = append(errs, member.Close())
	}
	errs = append(errs, t.Stop())
	if t.Client != nil {
		t.Client.Close()
	}
	if t.front != nil {
		t.front.listener.close()
	}
	if t.relay != nil {
		errs = append(errs, t.relay.close())
	}
	return errors.Join(append(errs, os.RemoveAll(t.dir))...)
}

// retry calls try until it succeeds or the context ends.
func retry(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := try(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w (last attempt: %w)", context.Cause(ctx), err)
		case <-time.After(20 * time.Millisecond):
		}
	}
}
