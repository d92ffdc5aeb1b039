package agent

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tailmoor/tailmoor/agent/internal/role"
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
		a.reloads.Observe(a.status)
		select {
		case a.filesTouched <- struct{}{}:
		default:
		}
		changed, err := watcher.Wait(ctx)
		if err != nil {
			return
		}
		if changed {
			a.applying.Lock()
			a.files.Clear()
			a.applying.Unlock()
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
	if digest != a.disruptedDigest {
		a.disruption = nil
		a.disruptedDigest = ""
	}
	err = cmp.Or(err, a.disruption)
	if err == nil && next != current {
		watcher.Watch(append(next.watchedPaths(), current.watchedPaths()...))
		err = a.apply(next)
		if errors.As(err, new(*role.DisruptedError)) {
			a.disruption = err
			a.disruptedDigest = digest
		}
	}
	var rejected envelope.FileStatus
	if err != nil {
		next = current
		rejected = envelope.FileStatus{Error: err.Error(), RejectedDigest: digest}
	}
	if next == current {
		if err := a.apply(current); err != nil {
			a.logger.Warn("cannot apply changed files", "error", err)
		}
	}

	a.mu.Lock()
	before := a.rejected
	a.config = next
	a.rejected = rejected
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
	digest = envelope.Digest(file.Content)
	if digest == current.digest {
		return current, digest, nil
	}
	next, err = parseConfig(current.path, file.Content, a.opts.Pod.Markers)
	if err != nil {
		return nil, digest, err
	}
	return next, digest, next.mayFollow(current)
}

// apply hands cfg to the role, if one is serving. The caller holds a.applying.
func (a *agent) apply(cfg *config) error {
	if a.serving == nil {
		return nil
	}
	if !a.serving.draining {
		return a.applyTo(a.serving.role, cfg)
	}
	if r, ok := a.serving.role.(role.Restricter); ok {
		r.Restrict(cfg.envelope, a.files.ReadAll(cfg.rolePaths()))
	}
	return nil
}

func (a *agent) applyTo(r role.Role, cfg *config) error {
	err := r.Apply(cfg.envelope, a.files.ReadAll(cfg.rolePaths()))
	if err == nil {
		a.proven = cfg
		a.logsAccess.Store(a.opts.ForceAccessLog || cfg.envelope.AccessLog)
	}
	return err
}

// applyFirst gives a new role its config. One that came while no role served is
// untried, and if it is refused the last good one takes its place.
func (a *agent) applyFirst(r role.Role) error {
	untried := a.config
	err := a.applyTo(r, untried)
	if err == nil || a.proven == nil || a.proven == untried || a.applyTo(r, a.proven) != nil {
		return err
	}
	a.logger.Error("envelope rejected; the last good one stays in use", "error", err, "digest", untried.digest)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.config = a.proven
	a.rejected = envelope.FileStatus{Error: err.Error(), RejectedDigest: untried.digest}
	return nil
}
