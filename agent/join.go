package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"tailscale.com/ipn"

	"github.com/tailmoor/tailmoor/agent/internal/node"
	"github.com/tailmoor/tailmoor/agent/internal/state"
	"github.com/tailmoor/tailmoor/agent/internal/watch"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
)

const (
	firstReachRetry = 200 * time.Millisecond
	lastReachRetry  = 5 * time.Second
	firstKeyRetry   = 15 * time.Second
	lastKeyRetry    = 5 * time.Minute
)

// joiner gets a node onto the tailnet.
type joiner struct {
	*agent
	keeper  *state.Keeper // nil for an ephemeral node
	scratch string
	// roots are those of the node that was started last.
	roots trust
	// key is what the key file held when it was last needed.
	key proxy.File
}

// join returns a node that has joined, and waits for whatever that takes.
func (j *joiner) join(ctx context.Context) (*node.Node, error) {
	for retry := firstKeyRetry; ; {
		n, err := j.attempt(ctx)
		if _, refused := errors.AsType[*node.RefusedError](err); !refused {
			return n, err
		}
		j.setState(envelope.NodeNeedsKey, err.Error())
		if err := j.awaitKey(ctx, retry); err != nil {
			return nil, err
		}
		retry = min(2*retry, lastKeyRetry)
	}
}

// attempt tries the saved identity, and only if the control server refuses
// that, the key. The key gets an identity of its own: with an expired one,
// Headscale would spend the key and leave the node expired.
func (j *joiner) attempt(ctx context.Context) (*node.Node, error) {
	var saved, fresh ipn.StateStore
	if j.keeper != nil {
		saved = j.keeper.Saved()
		fresh = j.keeper.Fresh()
	}
	why := "there is no saved identity"
	if saved != nil {
		n, err := j.start(ctx, saved, "")
		if _, refused := errors.AsType[*node.RefusedError](err); !refused {
			return n, err
		}
		why = fmt.Sprintf("the saved identity is refused (%v)", err)
	}

	if j.identity.AuthKeyFile == "" {
		return nil, &node.RefusedError{Reason: why + ", and node.authKeyFile is not set"}
	}
	if _, err := j.readKey(); err == nil {
		// The key may be replaced while the control server is down.
		if err := j.reachControl(ctx); err != nil {
			return nil, err
		}
	}
	key, err := j.readKey()
	if err != nil {
		return nil, &node.RefusedError{Reason: fmt.Sprintf("%s, and there is no key: %v", why, err)}
	}
	n, err := j.start(ctx, fresh, key)
	if err != nil {
		if _, refused := errors.AsType[*node.RefusedError](err); refused {
			err = fmt.Errorf("%s, and the key is refused: %w", why, err)
		}
		return nil, err
	}
	if err := j.save(ctx); err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

func (j *joiner) start(ctx context.Context, store ipn.StateStore, key string) (*node.Node, error) {
	if err := j.reachControl(ctx); err != nil {
		return nil, err
	}
	n, err := node.Start(node.Config{
		Server: j.identity.Server, Hostname: j.identity.Hostname, MTU: j.identity.MTU, Port: j.identity.Port,
		AuthKey: key, Store: store, Dir: j.scratch, Roots: j.roots.pool, Logger: j.logger,
		Window: int64(j.identity.TCPWindowKiB) << 10, OnControl: j.reportControl,
	})
	if err != nil {
		return nil, err
	}
	if err := j.waitJoined(ctx, n); err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

func (j *joiner) waitJoined(ctx context.Context, n *node.Node) error {
	defer j.followRoots(ctx, n)()
	return n.WaitJoined(ctx, func(message string) { j.setState(envelope.NodeConnecting, message) })
}

// followRoots gives the node each new content of node.caFile, until stop is called.
func (j *joiner) followRoots(ctx context.Context, n *node.Node) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() {
		for unusable := false; ; {
			select {
			case <-ctx.Done():
				return
			case <-j.filesTouched:
			}
			changed, err := j.roots.refresh(j.identity.CAFile)
			if changed {
				n.SetRoots(j.roots.pool)
				j.logger.Info("node.caFile loaded", "digest", envelope.Digest(j.roots.content))
			} else if err != nil && !unusable {
				j.logger.Warn("the last good CA stays in use", "error", err)
			}
			unusable = err != nil
		}
	})
	return func() {
		cancel()
		wg.Wait()
	}
}

// reachControl waits until the control server answers, and sets j.roots.
func (j *joiner) reachControl(ctx context.Context) error {
	j.setState(envelope.NodeConnecting, "")
	for retry := firstReachRetry; ; retry = min(2*retry, lastReachRetry) {
		roots, err := readTrust(j.identity.CAFile)
		if err == nil {
			err = node.Reach(ctx, j.identity.Server, roots.pool)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		j.reportControl(err)
		if err == nil {
			j.roots = roots
			return nil
		}
		select {
		case <-ctx.Done():
		case <-j.filesTouched:
		case <-time.After(retry):
		}
	}
}

// save holds a new node back until its identity would survive a crash.
func (j *joiner) save(ctx context.Context) error {
	for j.keeper != nil {
		err := j.keeper.Flush(ctx)
		if err == nil {
			break
		}
		j.setState(envelope.NodeConnecting, "joined, but cannot save the state: "+err.Error())
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Second):
		}
	}
	return nil
}

func (j *joiner) readKey() (string, error) {
	j.key = watch.Read(j.identity.AuthKeyFile)
	return parseKey(j.identity.AuthKeyFile, j.key)
}

// awaitKey returns when the key file has changed, or after retry.
func (j *joiner) awaitKey(ctx context.Context, retry time.Duration) error {
	due := time.After(retry)
	for j.identity.AuthKeyFile == "" || watch.Same(j.key, watch.Read(j.identity.AuthKeyFile)) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-due:
			return nil
		case <-j.filesTouched:
		}
	}
	return nil
}

// parseKey returns the one word of a key file. Its errors never quote the file.
func parseKey(path string, file proxy.File) (string, error) {
	if file.Err != nil {
		return "", file.Err
	}
	var words []string
	for line := range strings.Lines(string(envelope.DecodeText(file.Content))) {
		line, _, _ = strings.Cut(line, "#")
		words = append(words, strings.Fields(line)...)
	}
	switch len(words) {
	case 0:
		return "", fmt.Errorf("%s is empty", path)
	case 1:
		return words[0], nil
	default:
		return "", fmt.Errorf("%s must hold one key and nothing else", path)
	}
}
