package agent

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tailmoor/tailmoor/agent/internal/node"
	"github.com/tailmoor/tailmoor/agent/internal/watch"
)

const (
	byteOrderMark = "\ufeff"
	trustPoll     = 2 * time.Second
)

var errNewRoots = errors.New("the control server has moved to a new CA in node.caFile")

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
	if !pool.AppendCertsFromPEM(bytes.TrimPrefix(file.Content, []byte(byteOrderMark))) {
		return trust{}, fmt.Errorf("node.caFile: %s holds no PEM certificate", path)
	}
	return trust{content: file.Content, pool: pool}, nil
}

// whileTrusted returns a context that ends with errNewRoots when n has to be
// replaced to get at the control server. tsnet takes its roots once, and a new
// node costs the open connections, so a new bundle alone is not reason enough.
func (a *agent) whileTrusted(ctx context.Context, n *node.Node, inUse trust) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var wg sync.WaitGroup
	if a.identity.CAFile != "" {
		wg.Go(func() {
			for {
				select {
				case <-ctx.Done():
					return
				case <-time.After(trustPoll):
				}
				if !n.ControlConnected() && a.needsNewRoots(ctx, inUse) {
					cancel(errNewRoots)
				}
			}
		})
	}
	return ctx, func() {
		cancel(nil)
		wg.Wait()
	}
}

func (a *agent) needsNewRoots(ctx context.Context, inUse trust) bool {
	onDisk, err := readTrust(a.identity.CAFile)
	if err != nil || bytes.Equal(onDisk.content, inUse.content) {
		return false
	}
	_, unknown := errors.AsType[x509.UnknownAuthorityError](node.Reach(ctx, a.identity.Server, inUse.pool))
	return unknown && node.Reach(ctx, a.identity.Server, onDisk.pool) == nil
}
