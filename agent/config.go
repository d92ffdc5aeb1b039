package agent

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/tailmoor/tailmoor/agent/internal/watch"
	"github.com/tailmoor/tailmoor/envelope"
)

// config is a valid envelope whose paths have been made absolute.
type config struct {
	envelope *envelope.Envelope
	digest   string
	// path is that of the envelope's own file.
	path string
}

func loadConfig(path string, markers *envelope.Markers) (*config, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	file := watch.Read(path)
	if file.Err != nil {
		return nil, file.Err
	}
	return parseConfig(path, file.Content, markers)
}

func parseConfig(path string, content []byte, markers *envelope.Markers) (*config, error) {
	e, err := envelope.Decode(content)
	if err != nil {
		return nil, err
	}
	if err := envelope.CheckServerPath(e.Node.Server); err != nil {
		return nil, fmt.Errorf("node.server: %w", err)
	}
	if markers != nil {
		if err := matchMarkers(e.Markers, *markers); err != nil {
			return nil, err
		}
	}
	fields := append(
		roleFiles(e),
		pathField{path: &e.Node.State.Dir},
		pathField{path: &e.Node.CAFile},
		pathField{path: &e.Node.AuthKeyFile},
	)
	for _, field := range fields {
		if *field.path != "" && !filepath.IsAbs(*field.path) {
			*field.path = filepath.Join(filepath.Dir(path), *field.path)
		}
	}
	return &config{envelope: e, digest: envelope.Digest(content), path: path}, nil
}

func matchMarkers(got, want envelope.Markers) error {
	for _, m := range []struct{ field, got, want string }{
		{"configProtocol", got.ConfigProtocol, want.ConfigProtocol},
		{"httpConfig", got.HTTPConfig, want.HTTPConfig},
		{"tlsSource", got.TLSSource, want.TLSSource},
	} {
		if m.got != m.want {
			return fmt.Errorf(
				"markers.%s: is %q and this Pod's is %q; the envelope is meant for another Pod",
				m.field,
				m.got,
				m.want,
			)
		}
	}
	return nil
}

// mayFollow is nil if a running agent can go from previous to c.
func (c *config) mayFollow(previous *config) error {
	was := roleOf(previous.envelope)
	if is := roleOf(c.envelope); was != is {
		return fmt.Errorf("the role changed from %s to %s, which needs a restart", was, is)
	}
	if c.envelope.Node != previous.envelope.Node {
		return errors.New("node: changed, which needs a restart")
	}
	return nil
}

// pathField is a field of an envelope that holds a path.
type pathField struct {
	name string
	path *string
}

// roleFiles lists the fields that name a file for the role to read.
func roleFiles(e *envelope.Envelope) []pathField {
	var fields []pathField
	add := func(name string, path *string) {
		if *path != "" {
			fields = append(fields, pathField{name: name, path: path})
		}
	}
	addBackend := func(name string, spec *envelope.BackendTLS) {
		add(name+".tls.caFile", &spec.CAFile)
		if spec.Client != nil {
			add(name+".tls.client.certFile", &spec.Client.CertFile)
			add(name+".tls.client.keyFile", &spec.Client.KeyFile)
		}
	}
	for i, listener := range e.Listeners {
		if listener.ClientCA != nil {
			add(fmt.Sprintf("listeners[%d].clientCA.caFile", i), &listener.ClientCA.CAFile)
		}
	}
	if e.TLS != nil {
		add("tls.certFile", &e.TLS.CertFile)
		add("tls.keyFile", &e.TLS.KeyFile)
	}
	for i, t := range e.Targets {
		if t.Backend.TLS != nil {
			addBackend(fmt.Sprintf("targets[%d].backend", i), t.Backend.TLS)
		}
		for j, route := range t.Routes {
			if route.Backend.TLS != nil {
				addBackend(fmt.Sprintf("targets[%d].routes[%d].backend", i, j), route.Backend.TLS)
			}
		}
	}
	for i := range e.Certificates {
		add(fmt.Sprintf("certificates[%d].certFile", i), &e.Certificates[i].CertFile)
		add(fmt.Sprintf("certificates[%d].keyFile", i), &e.Certificates[i].KeyFile)
	}
	for i, backend := range e.Backends {
		if backend.TLS != nil {
			addBackend(fmt.Sprintf("backends[%d]", i), backend.TLS)
		}
		if backend.Kubernetes != nil {
			add(fmt.Sprintf("backends[%d].kubernetes.tokenFile", i), &backend.Kubernetes.TokenFile)
		}
	}
	if e.Gateway != nil && e.Gateway.DNS != nil {
		add("gateway.dns.hostsFile", &e.Gateway.DNS.HostsFile)
		add("gateway.dns.localHostsFile", &e.Gateway.DNS.LocalHostsFile)
	}
	return fields
}

func (c *config) rolePaths() []string {
	var paths []string
	for _, field := range roleFiles(c.envelope) {
		paths = append(paths, *field.path)
	}
	// Many backends may share one file.
	slices.Sort(paths)
	return slices.Compact(paths)
}

func (c *config) watchedPaths() []string {
	paths := append(c.rolePaths(), c.path)
	for _, path := range []string{c.envelope.Node.CAFile, c.envelope.Node.AuthKeyFile} {
		if path != "" {
			paths = append(paths, path)
		}
	}
	return paths
}
