//go:build linux

package overlay

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"path/filepath"
	"time"

	"tailscale.com/tailcfg"

	"github.com/tailmoor/tailmoor/bench/internal/harness"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

const (
	tailmoor = "Tailmoor"
	tag      = "tag:measured"
	// routed is a host behind the gateway. It is put on the loopback interface.
	routed = "10.99.0.1"
	policy = `{
		"tagOwners": {"` + tag + `": []},
		"autoApprovers": {"routes": {"` + routed + `/32": ["` + tag + `"]}},
		"grants": [{"src": ["*"], "dst": ["*"], "ip": ["*"]}]}`
)

// stage is a tailnet with the client on it.
type stage struct {
	*harness.Bench
	net    *tailnet.Tailnet
	client *tailnet.Peer
}

// node is a measured program on the tailnet.
type node struct {
	*harness.Process
	addr netip.Addr
}

func staged(run func(context.Context, *stage) error) func(context.Context, *harness.Bench) error {
	return func(ctx context.Context, b *harness.Bench) (err error) {
		s := &stage{Bench: b}
		s.net, err = tailnet.Start(
			ctx,
			tailnet.Options{Dialect: tailnet.V029, Policy: policy, CertDomains: []string{webHost}},
		)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, s.net.Close()) }()
		s.client, err = s.net.Join(ctx, tailnet.PeerOptions{Hostname: "client", User: "client@"})
		if err != nil {
			return err
		}
		return run(ctx, s)
	}
}

// startAgent completes the envelope's node, and returns once the agent is ready.
func (s *stage) startAgent(ctx context.Context, name string, e envelope.Envelope) (node, error) {
	key, err := s.net.TaggedKey(ctx, tag)
	if err != nil {
		return node{}, err
	}
	e.Node.Server = s.net.URL
	e.Node.Hostname = name
	e.Node.State.Dir = filepath.Join(s.Dir, name)
	e.Node.AuthKeyFile, err = s.WriteFile(name+".key", []byte(key))
	if err != nil {
		return node{}, err
	}
	e.Version = e.LowestVersion()
	text, err := envelope.Encode(e)
	if err != nil {
		return node{}, err
	}
	config, err := s.WriteFile(name+".json", text)
	if err != nil {
		return node{}, err
	}
	status, err := harness.FreeAddress()
	if err != nil {
		return node{}, err
	}
	p, err := s.Start(harness.Command{
		Program: "agent", Args: []string{"--config", config, "--status-address", status, "--drain-timeout", "0s"},
		Env: s.net.AgentEnv(), Measured: true,
	})
	if err != nil {
		return node{}, err
	}
	if err := p.Await(ctx, func(ctx context.Context) error { return ready(ctx, status) }); err != nil {
		return node{}, err
	}
	return s.meet(ctx, name, p)
}

func ready(ctx context.Context, address string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/readyz", nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("/readyz answers %s", resp.Status)
	}
	return nil
}

// meet waits until the client has a direct path to the node of that name.
func (s *stage) meet(ctx context.Context, name string, p *harness.Process) (node, error) {
	n := node{Process: p}
	local, err := s.client.TSNet().LocalClient()
	if err != nil {
		return n, err
	}
	err = p.Await(ctx, func(ctx context.Context) error {
		status, err := local.Status(ctx)
		if err != nil {
			return err
		}
		for _, peer := range status.Peer {
			if peer.HostName == name {
				n.addr = peer.TailscaleIPs[0]
			}
		}
		if !n.addr.IsValid() {
			return errors.New("the client does not see it")
		}
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		pong, err := local.Ping(ctx, n.addr, tailcfg.PingDisco)
		if err == nil && pong.Endpoint == "" {
			err = errors.New("the client has no direct path to it")
		}
		return err
	})
	return n, err
}

func (n node) port(port uint16) string { return netip.AddrPortFrom(n.addr, port).String() }
