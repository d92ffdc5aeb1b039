package agent

import (
	"context"
	"time"

	"github.com/tailmoor/tailmoor/agent/internal/watch"
	"github.com/tailmoor/tailmoor/envelope"
)

// pollInterval is how late a change is found when its event is lost.
const pollInterval = 10 * time.Second

func (a *agent) followFiles(ctx context.Context) {
	watcher := watch.New(pollInterval, a.logger)
	defer watcher.Close()
	for {
		a.reload(watcher)
		select {
		case a.filesTouched <- struct{}{}:
		default:
		}
		if watcher.Wait(ctx) != nil {
			return
		}
	}
}

// reload applies the envelope on disk or, failing that, the one in use, whose
// files may have changed all the same. Each file is watched before it is read.
func (a *agent) reload(watcher *watch.Watcher) {
	a.applying.Lock()
	defer a.applying.Unlock()
	current := a.config
	watcher.Watch(current.watchedPaths())

	next, digest, err := a.readEnvelope(current)
	if err == nil && next != current {
		watcher.Watch(append(next.watchedPaths(), current.watchedPaths()...))
		err = a.apply(next)
	}
	var rejected envelope.FileStatus
	if err != nil {
		next, rejected = current, envelope.FileStatus{Error: err.Error(), RejectedDigest: digest}
	}
	if next == current {
		if err := a.apply(current); err != nil {
			a.logger.Warn("cannot apply changed files", "error", err)
		}
	}

	a.mu.Lock()
	before := a.rejected
	a.config, a.rejected = next, rejected
	a.mu.Unlock()
	switch {
	case err != nil && rejected != before:
		a.logger.Error("envelope rejected; the last good one stays in use", "error", err, "digest", digest)
	case err == nil && (next != current || rejected != before):
		a.logger.Info("envelope loaded", "digest", next.digest)
	}
}

// readEnvelope returns current itself if the file has not changed.
func (a *agent) readEnvelope(current *config) (next *config, digest string, err error) {
	file := watch.Read(current.path)
	if file.Err != nil {
		return nil, "", file.Err
	}
	if digest = envelope.Digest(file.Content); digest == current.digest {
		return current, digest, nil
	}
	if next, err = parseConfig(current.path, file.Content, a.opts.Pod.Markers); err != nil {
		return nil, digest, err
	}
	return next, digest, next.mayFollow(current)
}

// apply hands cfg to the role, if one is serving. The caller holds a.applying.
func (a *agent) apply(cfg *config) error {
	if a.serving == nil || a.serving.draining {
		return nil
	}
	return a.serving.role.Apply(cfg.envelope, watch.ReadAll(cfg.rolePaths()))
}
