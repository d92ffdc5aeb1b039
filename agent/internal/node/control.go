package node

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"tailscale.com/net/ktimeout"
	"tailscale.com/net/tlsdial"
	"tailscale.com/tailcfg"
	"tailscale.com/types/key"
)

const (
	// controlSilence is how long the control server's host may leave packets, or
	// keepalive probes, unanswered.
	controlSilence = 25 * time.Second
	// controlTimeout bounds one attempt to reach the control server.
	controlTimeout = 10 * time.Second
	maxKeyResponse = 64 << 10
)

// controlDialer has the kernel end a connection that has gone silent. Otherwise,
// when the path returns, both ends are deep in TCP's backoff, and the node stays
// deaf to a new policy for up to two minutes.
var controlDialer = &net.Dialer{
	KeepAliveConfig: net.KeepAliveConfig{
		Enable: true, Idle: controlSilence * 3 / 5, Interval: controlSilence / 5, Count: 2,
	},
	Control: ktimeout.UserTimeout(controlSilence),
}

// controlServer makes the HTTP requests to a control server, each on a
// connection of its own, so that each is verified with the present roots.
type controlServer struct {
	url *url.URL
	// roots, if not nil, are the only ones that verify the server.
	roots atomic.Pointer[x509.CertPool]
}

func newControlServer(server string, roots *x509.CertPool) (*controlServer, error) {
	parsed, err := url.Parse(server)
	if err != nil {
		return nil, err
	}
	s := &controlServer{url: &url.URL{Scheme: parsed.Scheme, Host: parsed.Host}}
	s.roots.Store(roots)
	return s, nil
}

// Reach checks that a control server answers, with the trust that a node with
// these roots has.
func Reach(ctx context.Context, server string, roots *x509.CertPool) error {
	s, err := newControlServer(server, roots)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	_, err = s.fetchKey(ctx)
	return err
}

// RoundTrip implements http.RoundTripper.
func (s *controlServer) RoundTrip(request *http.Request) (*http.Response, error) {
	proxy, err := http.ProxyFromEnvironment(request)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		Proxy:             http.ProxyURL(proxy),
		DialContext:       controlDialer.DialContext,
		TLSClientConfig:   s.tlsConfig(request.URL.Hostname()),
		DisableKeepAlives: true,
	}
	if proxy != nil && proxy.Scheme == "https" {
		// This is for the first hop alone, which is not the control server.
		dialer := &tls.Dialer{NetDialer: controlDialer, Config: s.tlsConfig(proxy.Hostname())}
		transport.DialTLSContext = dialer.DialContext
	}
	return transport.RoundTrip(request)
}

// tlsConfig pins the control server to the roots. Any other host, such as a
// proxy, may also have a certificate of the system's roots or of tsnet's.
func (s *controlServer) tlsConfig(host string) *tls.Config {
	roots := s.roots.Load()
	if roots != nil && strings.EqualFold(host, s.url.Hostname()) {
		return &tls.Config{RootCAs: roots}
	}
	config := tlsdial.Config(nil, &tls.Config{RootCAs: roots})
	verify := config.VerifyConnection
	config.VerifyConnection = func(state tls.ConnectionState) error {
		// The name is empty for an IP address, and any certificate would do.
		state.ServerName = host
		return verify(state)
	}
	return config
}

// followsRedirect is an http.Client's CheckRedirect. It lets an http:// server
// move to https:// on the same host, and follows nothing that could weaken trust.
func (s *controlServer) followsRedirect(next *http.Request, via []*http.Request) error {
	sameHost := strings.EqualFold(next.URL.Hostname(), s.url.Hostname())
	if len(via) == 1 && via[0].URL.Scheme == "http" && next.URL.Scheme == "https" && sameHost {
		return nil
	}
	return http.ErrUseLastResponse
}

// serverKey is a control server's Noise key, and the URL that gave it.
type serverKey struct {
	public key.MachinePublic
	origin url.URL
}

func (s *controlServer) fetchKey(ctx context.Context) (serverKey, error) {
	address := fmt.Sprintf("%s/key?v=%d", s.url, tailcfg.CurrentCapabilityVersion)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return serverKey{}, err
	}
	client := http.Client{Transport: s, CheckRedirect: s.followsRedirect}
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return serverKey{}, failure.Err
	} else if err != nil {
		return serverKey{}, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return serverKey{}, unexpectedAnswer(request, response)
	}
	var keys tailcfg.OverTLSPublicKeyResponse
	err = json.NewDecoder(io.LimitReader(response.Body, maxKeyResponse)).Decode(&keys)
	if err != nil || keys.PublicKey.IsZero() {
		return serverKey{}, errors.New("GET /key answered with no key, so this is not a control server")
	}
	final := response.Request.URL
	return serverKey{public: keys.PublicKey, origin: url.URL{Scheme: final.Scheme, Host: final.Host}}, nil
}

func unexpectedAnswer(request *http.Request, response *http.Response) error {
	answer := fmt.Sprintf("%s %s answered %.64s", request.Method, request.URL.Path, response.Status)
	if location, err := response.Location(); err == nil {
		answer += fmt.Sprintf(", a redirect to %s://%.253s", location.Scheme, location.Host)
	}
	return errors.New(answer)
}
