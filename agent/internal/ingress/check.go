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
		if err := offer(new(httpproxy.Certificate), c, long.Listeners, files); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", field, err))
		}
	}
	for i, l := range long.Listeners {
		if l.ClientCA == nil || files[l.ClientCA.CAFile].Err != nil {
			continue
		}
		if cause := bundleStatus(files[l.ClientCA.CAFile]).Error; cause != "" {
			problems = append(problems, fmt.Errorf("listeners[%d].clientCA.caFile: %s", i, cause))
		}
	}
	server := httpproxy.NewServer(httpproxy.Options{})
	bundles := server.Update(httpproxy.Config{Envelope: &long, Bundles: files})
	_ = server.Shutdown(context.Background()) // It has served nothing.
	checkBundle := func(field, name string, backend envelope.Backend) {
		cause := bundles[name].Error
		if cause == "" {
			return
		}
		spec := backend.TLS
		if spec.Client == nil || !spec.SystemRoots && bundleStatus(files[spec.CAFile]).Error != "" {
			if files[spec.CAFile].Err == nil {
				problems = append(problems, fmt.Errorf("%s.tls.caFile: %s", field, cause))
			}
		} else if files[spec.Client.CertFile].Err == nil && files[spec.Client.KeyFile].Err == nil {
			problems = append(problems, fmt.Errorf("%s.tls.client: %s", field, cause))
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
