package watch

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tailmoor/tailmoor/test/projected"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newWatcher(t *testing.T, poll time.Duration) *Watcher {
	w := New(poll, slog.New(slog.DiscardHandler))
	t.Cleanup(w.Close)
	return w
}

func wantWake(t *testing.T, w *Watcher) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err := w.Wait(ctx)
	check(t, err)
}

// wakes reports whether w wakes up soon.
func wakes(t *testing.T, w *Watcher) bool {
	ctx, cancel := context.WithTimeout(t.Context(), 3*settle)
	defer cancel()
	_, err := w.Wait(ctx)
	return err == nil
}

func TestEveryWayOfSavingIsSeenEveryTime(t *testing.T) {
	for name, save := range map[string]func(dir string, content []byte) error{
		"kubelet": func(dir string, content []byte) error {
			return projected.Write(dir, map[string][]byte{"file": content})
		},
		"in place": func(dir string, content []byte) error {
			check(t, os.MkdirAll(dir, 0o700))
			return os.WriteFile(filepath.Join(dir, "file"), content, 0o600)
		},
		"new folder": func(dir string, content []byte) error {
			check(t, os.RemoveAll(dir))
			check(t, os.MkdirAll(dir+".new", 0o700))
			check(t, os.WriteFile(filepath.Join(dir+".new", "file"), content, 0o600))
			return os.Rename(dir+".new", dir)
		},
		"behind a link": func(dir string, content []byte) error {
			check(t, os.MkdirAll(dir, 0o700))
			_ = os.Symlink(dir+".target", filepath.Join(dir, "file")) // It stays from the first time.
			return os.WriteFile(dir+".target", content, 0o600)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWatcher(t, time.Hour)
			dir := filepath.Join(t.TempDir(), "not", "yet")
			path := filepath.Join(dir, "file")
			for round := range 4 {
				w.Watch([]string{path})
				for wakes(t, w) { // with events of the round before
					w.Watch([]string{path})
				}
				check(t, save(dir, []byte(strconv.Itoa(round))))
				wantWake(t, w)
				if got := Read(path); string(got.Content) != strconv.Itoa(round) {
					t.Fatalf("round %d reads %+v", round, got)
				}
			}
		})
	}
}

func TestThePollWakesWhenEventsAreLost(t *testing.T) {
	w := newWatcher(t, 20*time.Millisecond)
	dir := t.TempDir()
	w.Watch([]string{filepath.Join(dir, "file")})
	check(t, w.events.Remove(dir))
	check(t, projected.Write(dir, map[string][]byte{"file": []byte("new")}))
	wantWake(t, w)
}

func TestANeighbourWakesNobody(t *testing.T) {
	w := newWatcher(t, time.Hour)
	dir := t.TempDir()
	w.Watch([]string{filepath.Join(dir, "file")})
	check(t, os.WriteFile(filepath.Join(dir, "agent.log"), []byte("line"), 0o600))
	if wakes(t, w) {
		t.Error("a log beside the envelope causes reloads")
	}
}

func TestReadRefusesWhatCannotBeMeant(t *testing.T) {
	dir := t.TempDir()
	pipe := filepath.Join(dir, "pipe")
	huge := filepath.Join(dir, "huge")
	check(t, syscall.Mkfifo(pipe, 0o600))
	check(t, os.WriteFile(huge, nil, 0o600))
	check(t, os.Truncate(huge, maxSize+1))
	for _, path := range []string{dir, pipe, huge, filepath.Join(dir, "missing")} {
		if Read(path).Err == nil {
			t.Errorf("%s is read", path)
		}
	}
}

func TestACacheReadsOnlyWhatMayHaveChanged(t *testing.T) {
	path := filepath.Join(t.TempDir(), "hosts")
	old := time.Now().Add(-time.Hour)
	var cache Cache
	for _, step := range []struct {
		name, content string
		written       time.Time
		clear         bool
		want          string
	}{
		{"the first read", "one", old, false, "one"},
		{"the same size and time", "two", old, false, "one"},
		{"after an event", "two", old, true, "two"},
		{"another size", "three", old, false, "three"},
		{"another time", "seven", old.Add(time.Second), false, "seven"},
		{"a new file", "eight", old.Add(2 * time.Hour), false, "eight"},
		{"a new file within one tick of the clock", "forty", old.Add(2 * time.Hour), false, "forty"},
	} {
		check(t, os.WriteFile(path, []byte(step.content), 0o600))
		check(t, os.Chtimes(path, step.written, step.written))
		if step.clear {
			cache.Clear()
		}
		if got := string(cache.ReadAll([]string{path})[path].Content); got != step.want {
			t.Errorf("%s: got %q, want %q", step.name, got, step.want)
		}
	}
}
