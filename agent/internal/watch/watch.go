package watch

import (
	"context"
	"log/slog"
	"path/filepath"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"
)

// settle lets the steps of one save, such as truncate and write, finish.
const settle = 50 * time.Millisecond

// Watcher waits for changes to a set of files. It is for one goroutine.
type Watcher struct {
	events *fsnotify.Watcher // nil if the system has none to give
	poll   *time.Ticker
	// names holds the watched files and all folders above them.
	names map[string]bool
}

// New returns a watcher of no files that also wakes up every poll.
func New(poll time.Duration, logger *slog.Logger) *Watcher {
	events, err := fsnotify.NewWatcher()
	if err != nil {
		logger.Warn("file events are unavailable; changes are found by polling", "every", poll, "error", err)
	}
	return &Watcher{events: events, poll: time.NewTicker(poll)}
}

// Watch replaces the set of files, given by absolute paths. Neither they nor
// their folders need exist. Call it before every read, since a folder may have
// been replaced.
func (w *Watcher) Watch(paths []string) {
	if w.events == nil {
		return
	}
	w.names = map[string]bool{}
	folders := map[string]bool{}
	for _, path := range paths {
		w.add(path, folders)
		if target, err := filepath.EvalSymlinks(path); err == nil && target != path {
			w.add(target, folders)
		}
	}
	for _, folder := range w.events.WatchList() {
		if !folders[folder] {
			_ = w.events.Remove(folder) // It fails if the folder is gone, and the watch with it.
		}
	}
}

// add watches the nearest folder above path that can be watched.
func (w *Watcher) add(path string, folders map[string]bool) {
	watched := false
	for folder := filepath.Dir(path); folder != path; path, folder = folder, filepath.Dir(folder) {
		w.names[path] = true
		if !watched && (folders[folder] || w.events.Add(folder) == nil) {
			folders[folder] = true
			watched = true
		}
	}
}

// Wait returns when the files are worth a look, or with ctx's error. It reports whether
// an event has told of a change, and not only the time for a poll has come.
func (w *Watcher) Wait(ctx context.Context) (changed bool, err error) {
	var (
		events   <-chan fsnotify.Event
		failures <-chan error
		settled  <-chan time.Time
	)
	if w.events != nil {
		events = w.events.Events
		failures = w.events.Errors
	}
	for {
		polled := false
		select {
		case <-ctx.Done():
			return false, ctx.Err()
		case <-settled:
			return changed, nil
		case <-w.poll.C:
			polled = true
		case <-failures: // Events were lost.
			changed = true
		case event := <-events:
			// A kubelet swaps ..data, and the visible file gets no event.
			swapped := strings.HasPrefix(filepath.Base(event.Name), "..")
			changed = changed || swapped || w.names[filepath.Clean(event.Name)]
		}
		if (changed || polled) && settled == nil {
			settled = time.After(settle)
		}
	}
}

// Close releases the watcher.
func (w *Watcher) Close() {
	w.poll.Stop()
	if w.events != nil {
		_ = w.events.Close() // Nothing is buffered.
	}
}
