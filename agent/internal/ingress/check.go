package ingress

import (
	"context"
	"fmt"

	"github.com/tailmoor/tailmoor/agent/internal/role"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
)

// Check returns what a running ingress would find wrong with the content of
// its certificate and CA bundles. It passes over files that were not read.
func Check(e *envelope.Envelope, files role.Files) []error {
	var problems []error
	if e.TLS != nil && files[e.TLS.CertFile].Err == nil && files[e.TLS.KeyFile].Err == nil {
		var cert httpproxy.Certificate
		if err := cert.Update(files[e.TLS.CertFile], files[e.TLS.KeyFile], e.CertificateDNSNames); err != nil {
			problems = append(problems, fmt.Errorf("tls: %w", err))
		}
	}
	server := httpproxy.NewServer(httpproxy.Options{Certificate: new(httpproxy.Certificate)})
	bundles := server.Update(e.Targets, files)
	_ = server.Shutdown(context.Background()) // It has served nothing.
	for i, t := range e.Targets {
		for _, b := range backendsOf(t) {
			if cause := bundles[b.key].Error; cause != "" && files[b.TLS.CAFile].Err == nil {
				problems = append(problems, fmt.Errorf("targets[%d].%s.tls.caFile: %s", i, b.field, cause))
			}
		}
	}
	return problems
}
