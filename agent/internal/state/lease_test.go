package state

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/tailmoor/tailmoor/agent/internal/kube"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var quiet = slog.New(slog.DiscardHandler)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fakeAPI holds one Secret, and has no sockets, so that tests run on a fake clock.
type fakeAPI struct {
	mu          sync.Mutex
	version     int
	annotations map[string]*string
	data        map[string][]byte
	// cutOff holds the tokens that get a 503.
	cutOff map[string]bool
	// silent is set while no call gets an answer.
	silent atomic.Bool
	// beforePatch runs once, as a write that slips in after a client's read.
	beforePatch func()
}

func (f *fakeAPI) RoundTrip(r *http.Request) (*http.Response, error) {
	if f.silent.Load() {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	w := httptest.NewRecorder()
	var s secret
	if f.cutOff[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")] {
		w.WriteHeader(http.StatusServiceUnavailable)
		return w.Result(), nil
	}
	if r.Method == http.MethodPatch {
		if err := json.NewDecoder(r.Body).Decode(&s); err != nil {
			return nil, err
		}
		if f.beforePatch != nil {
			f.beforePatch()
			f.beforePatch = nil
			f.version++
		}
		if v := s.Metadata.ResourceVersion; v != "" && v != strconv.Itoa(f.version) {
			w.WriteHeader(http.StatusConflict)
			return w.Result(), nil
		}
		f.version++
		maps.Copy(f.annotations, s.Metadata.Annotations)
		maps.Copy(f.data, s.Data)
	}
	s.Metadata.ResourceVersion = strconv.Itoa(f.version)
	s.Metadata.Annotations = f.annotations
	s.Data = f.data
	err := json.NewEncoder(w).Encode(s)
	return w.Result(), err
}

func (f *fakeAPI) edit(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fakeAPI) want(t *testing.T, holder, document string) {
	t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	var s secret
	s.Metadata.Annotations = f.annotations
	if got := s.annotation(holderAnnotation); got != holder || string(f.data[documentName]) != document {
		t.Fatalf("%q holds %q, want %q to hold %q", got, f.data[documentName], holder, document)
	}
}

// lease waits at most limit, and returns nil after that. The token is the holder's name.
func (f *fakeAPI) lease(t *testing.T, holder string, limit time.Duration) Storage {
	account := kube.Account{APIServer: "https://api.invalid", Dir: t.TempDir()}
	client := &SecretClient{name: "state", api: kube.NewClient(account, f)}
	check(t, os.WriteFile(filepath.Join(account.Dir, "token"), []byte(holder), 0o600))
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	storage, err := LeaseSecret(ctx, client, holder, quiet, func(string) {})
	if err == nil {
		t.Cleanup(func() { _ = storage.Release(context.Background()) })
	}
	return storage
}

// withHolder runs test once "a" holds the lease and has saved "one".
func withHolder(t *testing.T, test func(t *testing.T, f *fakeAPI, a Storage)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fakeAPI{annotations: map[string]*string{}, data: map[string][]byte{}, cutOff: map[string]bool{}}
		a := f.lease(t, "a", time.Second)
		check(t, a.Save(t.Context(), []byte("one")))
		test(t, f, a)
	})
}

func isLost(v Storage) bool {
	select {
	case <-v.Lost():
		return true
	default:
		return false
	}
}

func TestARenewedLeaseIsNeverTakenAndAReleasedOneAtOnce(t *testing.T) {
	withHolder(t, func(t *testing.T, f *fakeAPI, a Storage) {
		if f.lease(t, "b", 5*time.Minute) != nil {
			t.Fatal("two hold the lease")
		}
		check(t, a.Release(t.Context()))
		f.want(t, "", "one")
		if b := f.lease(t, "b", time.Millisecond); b == nil || string(b.Load()) != "one" {
			t.Fatal("the successor does not get the state")
		}
	})
}

func TestTheSamePodTakesItsLeaseAtOnce(t *testing.T) {
	withHolder(t, func(t *testing.T, f *fakeAPI, _ Storage) {
		if f.lease(t, "a", time.Millisecond) == nil {
			t.Fatal("a restarted container has to wait")
		}
	})
}

func TestAnUnrenewedLeaseIsTakenOverAndItsHolderStops(t *testing.T) {
	withHolder(t, func(t *testing.T, f *fakeAPI, a Storage) {
		f.edit(func() { f.cutOff["a"] = true })
		time.Sleep(time.Hour) // The lease's age does not count, only the watching.
		start := time.Now()
		if f.lease(t, "b", time.Minute) == nil || time.Since(start) < takeOverAfter {
			t.Fatalf("the wait ended after %v, want the lease after %v", time.Since(start), takeOverAfter)
		}
		if isLost(a) {
			t.Fatal("an outage alone stops the holder")
		}
		f.edit(func() { f.cutOff["a"] = false })
		time.Sleep(renewEvery)
		if !isLost(a) || !errors.Is(a.Save(t.Context(), []byte("two")), ErrLost) ||
			!errors.Is(a.Release(t.Context()), ErrLost) {
			t.Fatal("the old holder goes on")
		}
		f.want(t, "b", "one")
	})
}

func TestAnOutageForAllHandsNothingOver(t *testing.T) {
	withHolder(t, func(t *testing.T, f *fakeAPI, _ Storage) {
		time.AfterFunc(5*time.Second, func() { f.edit(func() { f.cutOff = map[string]bool{"a": true, "b": true} }) })
		time.AfterFunc(2*time.Minute, func() { f.edit(func() { f.cutOff["b"] = false }) })
		time.AfterFunc(2*time.Minute+10*time.Second, func() { f.edit(func() { f.cutOff["a"] = false }) })
		if f.lease(t, "b", 5*time.Minute) != nil {
			t.Fatal("the outage was held against the holder")
		}
	})
}

func TestWritesAreConditional(t *testing.T) {
	withHolder(t, func(t *testing.T, f *fakeAPI, a Storage) {
		f.edit(func() { f.beforePatch = func() {} })
		check(t, a.Save(t.Context(), []byte("two")))
		f.edit(func() { f.beforePatch = func() { f.annotations[holderAnnotation] = new("b") } })
		if err := a.Save(t.Context(), []byte("three")); !errors.Is(err, ErrLost) {
			t.Fatalf("a save after a takeover ends with %v", err)
		}
		f.want(t, "b", "two")

		f.edit(func() {
			clear(f.annotations)
			f.beforePatch = func() { f.annotations[holderAnnotation] = new("d") }
		})
		if f.lease(t, "c", 10*time.Second) != nil {
			t.Fatal("the loser of a race holds the lease")
		}
	})
}

func TestARecreatedSecretGetsTheStateBack(t *testing.T) {
	withHolder(t, func(t *testing.T, f *fakeAPI, _ Storage) {
		f.edit(func() {
			clear(f.annotations)
			clear(f.data)
		})
		time.Sleep(renewEvery + time.Second)
		f.want(t, "a", "one")
	})
}

func TestASuccessorsStateIsNotOverwritten(t *testing.T) {
	withHolder(t, func(t *testing.T, f *fakeAPI, a Storage) {
		f.edit(func() {
			clear(f.annotations)
			f.data[documentName] = []byte("newer")
		})
		time.Sleep(renewEvery + time.Second)
		f.want(t, "", "newer")
		if !isLost(a) {
			t.Fatal("the old holder goes on")
		}
	})
}

// The last save has what is left of a Pod's grace period, and no more.
func TestASaveEndsWithItsContextWhileARenewalHangs(t *testing.T) {
	withHolder(t, func(t *testing.T, f *fakeAPI, a Storage) {
		f.silent.Store(true)
		time.Sleep(renewEvery + time.Millisecond)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		start := time.Now()
		if err := a.Save(ctx, []byte("two")); !errors.Is(err, context.Canceled) || !time.Now().Equal(start) {
			t.Errorf("the save ended with %v after %v", err, time.Since(start))
		}
		f.silent.Store(false)
		check(t, a.Save(t.Context(), []byte("two")))
		f.want(t, "a", "two")
	})
}
