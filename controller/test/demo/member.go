package demo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/tailmoor/tailmoor/agent"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/projected"
)

// The files of a member. Its envelope names them relative to itself.
const (
	fileEnvelope = "envelope.json"
	fileAuthKey  = "auth-key"
	fileHosts    = "hosts"
)

// localName is what a member calls the file that a Pod has at a path.
func localName(mounted string) string { return path.Base(path.Dir(mounted)) + "-" + path.Base(mounted) }

// member is one agent, run in this process.
type member struct {
	ref  plan.Ref // empty for a site's router, which no object describes
	tags []string
	// planned is the envelope as it would be in a cluster.
	planned envelope.Envelope
	network *hostNetwork

	dir   string
	files map[string][]byte
	// listen has the loopback address of each target of an egress.
	listen map[string]string

	statusURL string
	cancel    context.CancelFunc
	done      chan struct{}
	exitErr   error // set before done is closed
	// node is what the agent reported once it had joined.
	node envelope.NodeStatus
}

// configure writes the member's files as a kubelet would, with an envelope that is changed only
// in what must differ outside a cluster: the server, the state, paths and listen addresses.
func (m *member) configure(server string, hosts plan.Hosts) error {
	encoded, err := envelope.Encode(m.planned)
	if err != nil {
		return err
	}
	e, err := envelope.Decode(encoded) // a deep copy: the plan is not ours to change
	if err != nil {
		return err
	}
	e.Node.Server = server
	e.Node.InsecureHTTP = false
	e.Node.AuthKeyFile = fileAuthKey
	e.Leave = envelope.Leave{} // All replicas stop together.
	e.Node.Port = 0            // All agents share this machine's ports.
	if !e.Node.Ephemeral {
		e.Node.State = envelope.State{Dir: filepath.Join(m.dir, "state")}
	}
	localizeRouting(e)
	if e.Egress != nil {
		e.Egress.ConsumerNamespaces = nil // There are no Pods here, and its ports are on loopback.
		for i, target := range e.Egress.Targets {
			e.Egress.Targets[i].Listen, err = m.listenAddress(target)
			if err != nil {
				return err
			}
		}
	}
	if e.Gateway != nil && e.Gateway.DNS != nil {
		// There are no Pods here, to listen for or to answer egress aliases to.
		e.Gateway.DNS.Listen = ""
		e.Gateway.DNS.LocalHostsFile = ""
		e.Gateway.DNS.HostsFile = fileHosts
		m.files[fileHosts] = []byte(hosts.String())
	}
	m.files[fileEnvelope], err = envelope.Encode(*e)
	if err != nil {
		return err
	}
	config := filepath.Join(m.dir, "config")
	if err := os.MkdirAll(config, 0o700); err != nil {
		return err
	}
	return projected.Write(config, m.files)
}

// localizeRouting points certificates, backends and listeners at the member's own files.
func localizeRouting(e *envelope.Envelope) {
	for i, c := range e.Certificates {
		e.Certificates[i].CertFile = localName(c.CertFile)
		e.Certificates[i].KeyFile = localName(c.KeyFile)
	}
	for i, b := range e.Backends {
		e.Backends[i].Service = nil // There are no EndpointSlices here.
		if b.TLS != nil && b.TLS.CAFile != "" {
			b.TLS.CAFile = localName(b.TLS.CAFile)
		}
		if b.TLS != nil && b.TLS.Client != nil {
			b.TLS.Client.CertFile = localName(b.TLS.Client.CertFile)
			b.TLS.Client.KeyFile = localName(b.TLS.Client.KeyFile)
		}
	}
	for _, l := range e.Listeners {
		if l.ClientCA != nil {
			l.ClientCA.CAFile = localName(l.ClientCA.CAFile)
		}
	}
}

func (m *member) listenAddress(target envelope.EgressTarget) (string, error) {
	if m.listen[target.Name] != "" {
		return m.listen[target.Name], nil
	}
	if target.UDP {
		free, err := net.ListenPacket("udp", "127.0.0.1:0")
		if err != nil {
			return "", err
		}
		m.listen[target.Name] = free.LocalAddr().String()
		return m.listen[target.Name], free.Close()
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	m.listen[target.Name] = free.Addr().String()
	return m.listen[target.Name], free.Close()
}

// start returns once the agent has joined. It runs until stop, whatever becomes of ctx.
func (m *member) start(ctx context.Context, logger *slog.Logger) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	m.statusURL = "http://" + listener.Addr().String() + "/status"
	m.cancel = cancel
	m.done = make(chan struct{})
	go func() {
		defer close(m.done)
		m.exitErr = agent.Run(life, agent.Options{
			ConfigFile: filepath.Join(m.dir, "config", fileEnvelope), StatusListener: listener,
			Dial: m.network.dial, DrainTimeout: time.Second, Version: "demo",
			Logger: logger, AccessLog: logger, ForceAccessLog: true,
		})
	}()
	return m.await(ctx, patience, func(status *envelope.Status) error {
		m.node = status.Node
		if m.node.State != envelope.NodeRunning || m.node.ID == "" || len(m.node.Addresses) == 0 {
			return fmt.Errorf("it has not joined: %s %s", m.node.State, m.node.Message)
		}
		return nil
	})
}

func (m *member) stop() {
	if m.cancel != nil {
		m.cancel()
		<-m.done
	}
}

// awaitFiles waits until the agent has taken up what configure wrote last.
func (m *member) awaitFiles(ctx context.Context) error {
	return m.await(ctx, patience, func(status *envelope.Status) error {
		if status.Envelope.Error != "" {
			return finalError{errors.New(status.Envelope.Error)}
		}
		if status.Envelope.Digest != envelope.Digest(m.files[fileEnvelope]) {
			return errors.New("it has not read its new envelope")
		}
		if hosts, ok := m.files[fileHosts]; ok {
			gw := status.Gateway
			if gw == nil || !gw.DNSServing || gw.Hosts == nil || gw.Hosts.Digest != envelope.Digest(hosts) {
				return errors.New("it does not serve its new hosts: " + status.NotReady)
			}
		}
		return nil
	})
}

// await polls the agent's status until it is as wanted.
func (m *member) await(ctx context.Context, limit time.Duration, wanted func(*envelope.Status) error) error {
	return until(ctx, limit, func(context.Context) error {
		select {
		case <-m.done:
			return finalError{fmt.Errorf("it has stopped: %w", m.exitErr)}
		default:
		}
		status, err := m.status(ctx)
		if err != nil {
			return err
		}
		return wanted(status)
	})
}

var statusClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}

func (m *member) status(ctx context.Context) (*envelope.Status, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, m.statusURL, nil)
	if err != nil {
		return nil, err
	}
	response, err := statusClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return envelope.DecodeStatus(response.Body)
}
