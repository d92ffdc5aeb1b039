//go:build linux

package overlay

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
	"tailscale.com/client/local"
	"tailscale.com/ipn"

	"github.com/tailmoor/tailmoor/bench/internal/harness"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/pki"
)

const (
	webHost = "app.example.test"
	// A round has this many connections, each with this many requests in turn.
	webConns, webRequests = 32, 300
	// settling is how long an agent is left alone before it counts as idle.
	settling = 5 * time.Second
)

// site is the origin and the certificate that both contenders serve.
type site struct {
	ca     *pki.CA
	origin net.Addr
	body   []byte
	// pair is the certificate's file without its extension, where tailscaled looks.
	pair string
}

func requests(ctx context.Context, s *stage) error {
	w := site{ca: pki.NewCA("bench"), body: pattern[:1<<10], pair: filepath.Join("tailscaled", "certs", webHost)}
	origin := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
		rw.Header().Set("Content-Type", "application/octet-stream")
		_, _ = rw.Write(w.body) // The client checks what arrives.
	}))
	defer origin.Close()
	w.origin = origin.Listener.Addr()
	leaf := w.ca.Issue(webHost)
	if err := os.MkdirAll(filepath.Join(s.Dir, filepath.Dir(w.pair)), 0o755); err != nil {
		return err
	}
	certFile, certErr := s.WriteFile(w.pair+".crt", leaf.CertPEM)
	keyFile, keyErr := s.WriteFile(w.pair+".key", leaf.KeyPEM)
	if err := errors.Join(certErr, keyErr); err != nil {
		return err
	}
	// tailscaled always sends the caller's identity, so the agent does too.
	agent, err := s.startAgent(ctx, "ingress", envelope.Envelope{
		TLS: &envelope.TLS{CertFile: certFile, KeyFile: keyFile},
		Targets: []envelope.Target{
			{
				Name:            "web",
				Mode:            envelope.ModeHTTP,
				Port:            443,
				IdentityHeaders: true,
				Backend:         envelope.Backend{Address: w.origin.String()},
			},
		},
	})
	if err != nil {
		return err
	}
	if err := s.idle(ctx, w, agent); err != nil || !s.Wants("tailnet_requests") {
		return err
	}
	daemon, err := s.startTailscaled(ctx, w)
	if err != nil {
		return err
	}
	results, err := s.Compare(
		ctx,
		"HTTPS through the tailnet, 1 KiB",
		"request",
		s.web(tailmoor, w, agent),
		s.web("tailscaled", w, daemon),
	)
	if err != nil {
		return err
	}
	s.Record("tailnet_requests", results["tailscaled"].CPU.Over(results[tailmoor].CPU))
	return nil
}

// idle measures an agent that has served one request.
func (s *stage) idle(ctx context.Context, w site, agent node) error {
	if err := s.get(ctx, w, agent, 1); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(settling):
	}
	now, _, err := agent.RSS()
	s.Record("idle_rss_mib", harness.Samples{now})
	return err
}

func (s *stage) startTailscaled(ctx context.Context, w site) (node, error) {
	key, err := s.net.TaggedKey(ctx, tag)
	if err != nil {
		return node{}, err
	}
	ca, err := s.WriteFile("ca.pem", append(w.ca.PEM(), s.net.CAPEM...))
	if err != nil {
		return node{}, err
	}
	const name = "tailscaled"
	daemon := &local.Client{Socket: filepath.Join(s.Dir, "tailscaled.sock"), UseSocketOnly: true}
	p, err := s.Start(harness.Command{
		Program:  name,
		Measured: true,
		Args: []string{
			"--tun=userspace-networking",
			"--no-logs-no-support",
			"--statedir",
			filepath.Join(s.Dir, name),
			"--socket",
			daemon.Socket,
		},
		// It serves the certificate that it finds, and never asks for another.
		Env: append(s.net.AgentEnv(), "TS_CERT_SHARE_MODE=ro", "SSL_CERT_FILE="+ca),
	})
	if err != nil {
		return node{}, err
	}
	prefs := ipn.NewPrefs()
	prefs.ControlURL = s.net.URL
	prefs.Hostname = name
	prefs.WantRunning = true
	prefs.CorpDNS = false
	serve := &ipn.ServeConfig{}
	serve.SetWebHandler(&ipn.HTTPHandler{Proxy: "http://" + w.origin.String()}, webHost, 443, "/", true, "")
	for _, step := range []func(context.Context) error{
		func(ctx context.Context) error {
			return daemon.Start(ctx, ipn.Options{UpdatePrefs: prefs, AuthKey: key})
		},
		daemon.StartLoginInteractive,
		func(ctx context.Context) error { return daemon.SetServeConfig(ctx, serve) },
	} {
		if err := p.Await(ctx, step); err != nil {
			return node{}, err
		}
	}
	return s.meet(ctx, name, p)
}

func (s *stage) web(name string, w site, n node) harness.Contender {
	return harness.Contender{
		Name:      name,
		Processes: []*harness.Process{n.Process},
		Work: func(ctx context.Context) (float64, error) {
			group, ctx := errgroup.WithContext(ctx)
			for range webConns {
				group.Go(func() error { return s.get(ctx, w, n, webRequests) })
			}
			return webConns * webRequests, group.Wait()
		},
	}
}

// get makes requests on one connection, and compares each body.
func (s *stage) get(ctx context.Context, w site, n node, count int) error {
	raw, err := s.client.Dial(ctx, "tcp", n.port(443))
	if err != nil {
		return err
	}
	conn := tls.Client(raw, &tls.Config{ServerName: webHost, RootCAs: w.ca.Pool()})
	defer bound(ctx, conn)()
	replies := bufio.NewReader(conn)
	request := []byte("GET / HTTP/1.1\r\nHost: " + webHost + "\r\n\r\n")
	for range count {
		if _, err := conn.Write(request); err != nil {
			return err
		}
		resp, err := http.ReadResponse(replies, nil)
		if err != nil {
			return err
		}
		body, err := io.ReadAll(resp.Body)
		if err := errors.Join(err, resp.Body.Close()); err != nil {
			return err
		}
		if resp.StatusCode != http.StatusOK || !bytes.Equal(body, w.body) {
			return fmt.Errorf("a wrong response: %s with %d bytes", resp.Status, len(body))
		}
	}
	return nil
}
