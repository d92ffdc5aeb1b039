package ingress

import (
	"context"
	"fmt"

	"github.com/tailmoor/tailmoor/agent/internal/role"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
)

// Check returns what a running ingress would find wrong with the content of
// its certificates and CA bundles. It passes over files that were not read.
func Check(e *envelope.Envelope, files role.Files) []error {
	var problems []error
	long := e.LongForm()
	for i, c := range long.Certificates {
		if files[c.CertFile].Err != nil || files[c.KeyFile].Err != nil {
			continue
		}
		field := fmt.Sprintf("certificates[%d]", i)
		if e.TLS != nil {
			field = "tls"
		}
		if err := new(httpproxy.Certificate).Update(files[c.CertFile], files[c.KeyFile], c.Hosts); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", field, err))
		}
	}
	server := httpproxy.NewServer(httpproxy.Options{})
	bundles := server.Update(httpproxy.Config{Envelope: &long, Bundles: files})
	_ = server.Shutdown(context.Background()) // It has served nothing.
	checkBundle := func(field, name string, backend envelope.Backend) {
		if cause := bundles[name].Error; cause != "" && files[backend.TLS.CAFile].Err == nil {
			problems = append(problems, fmt.Errorf("%s.tls.caFile: %s", field, cause))
		}
	}
	for i, backend := range e.Backends {
		checkBundle(fmt.Sprintf("backends[%d]", i), backend.Name, backend)
	}
	for i, t := range e.Targets {
		checkBundle(fmt.Sprintf("targets[%d].backend", i), t.Name, t.Backend)
		for j, path := range t.Routes {
			checkBundle(fmt.Sprintf("targets[%d].routes[%d].backend", i, j), t.RouteName(path), path.Backend)
		}
	}
	return problems
}
