package agent

import (
	"bytes"
	"crypto/x509"
	"fmt"

	"github.com/tailmoor/tailmoor/agent/internal/watch"
	"github.com/tailmoor/tailmoor/envelope/pemfile"
)

// trust is one reading of node.caFile. It is zero if there is no such file.
type trust struct {
	content []byte
	pool    *x509.CertPool
}

func readTrust(path string) (trust, error) {
	if path == "" {
		return trust{}, nil
	}
	file := watch.Read(path)
	if file.Err != nil {
		return trust{}, fmt.Errorf("node.caFile: %w", file.Err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pemfile.Text(file.Content)) {
		return trust{}, fmt.Errorf("node.caFile: %s holds no PEM certificate", path)
	}
	return trust{content: file.Content, pool: pool}, nil
}

// refresh reads path again, and reports whether it had new, usable content.
func (t *trust) refresh(path string) (changed bool, err error) {
	next, err := readTrust(path)
	if err != nil || bytes.Equal(next.content, t.content) {
		return false, err
	}
	*t = next
	return true, nil
}
