package state

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"time"

	"tailscale.com/ipn"
)

// Storage holds one document, under a lease that this process has.
type Storage interface {
	// Load returns what was there when the lease was taken, or nothing.
	Load() []byte
	// Save replaces the document, if the lease is still held.
	Save(ctx context.Context, document []byte) error
	// Lost is closed when another process turns out to hold the lease.
	Lost() <-chan struct{}
	// Release gives the lease up. The node must have stopped.
	Release(ctx context.Context) error
}

// document is the saved form. An identity belongs to one server and registration.
type document struct {
	Server       string  `json:"server"`
	Registration string  `json:"registration,omitempty"`
	Entries      entries `json:"entries"`
}

type entries map[ipn.StateKey][]byte

// joined reports whether tsnet has written a profile, which it does once the
// control server has accepted the node.
func (e entries) joined() bool {
	profile := ipn.StateKey(e[ipn.CurrentProfileStateKey])
	return len(e[profile]) > 0 && len(e[ipn.KnownProfilesStateKey]) > 0 && len(e[ipn.MachineKeyStateKey]) > 0
}

const saveRetry = time.Second

// Keeper saves a node's state in the background, since tsnet writes it under a
// lock that traffic needs.
type Keeper struct {
	storage Storage
	logger  *slog.Logger
	dirty   chan struct{}
	stop    context.CancelFunc
	wg      sync.WaitGroup

	saving sync.Mutex // orders saves

	mu      sync.Mutex
	current document
	unsaved bool
}

// Keep starts on the identity in storage, if it is for this server and registration.
func Keep(storage Storage, server, registration string, logger *slog.Logger) *Keeper {
	k := &Keeper{storage: storage, logger: logger, dirty: make(chan struct{}, 1)}
	k.current = document{Server: strings.TrimRight(server, "/"), Registration: registration}
	var saved document
	switch data := storage.Load(); {
	case len(data) == 0:
	case json.Unmarshal(data, &saved) != nil: // The error could quote a key.
		logger.Warn("the saved state is damaged; joining as a new node")
	case saved.Server != k.current.Server || saved.Registration != registration:
		logger.Info("the saved state is for another server or registration; joining as a new node",
			"savedServer", saved.Server, "savedRegistration", saved.Registration)
	default:
		k.current.Entries = saved.Entries
	}
	var ctx context.Context
	ctx, k.stop = context.WithCancel(context.Background())
	k.wg.Go(func() { k.run(ctx) })
	return k
}

// Saved returns a store with the saved identity, or nil if there is none.
func (k *Keeper) Saved() ipn.StateStore {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.current.Entries.joined() {
		return nil
	}
	return &store{keeper: k, entries: maps.Clone(k.current.Entries)}
}

// Fresh returns an empty store, which becomes the saved one if its node joins.
func (k *Keeper) Fresh() ipn.StateStore {
	return &store{keeper: k, entries: entries{}}
}

// Flush saves what is not saved yet.
func (k *Keeper) Flush(ctx context.Context) error {
	k.saving.Lock()
	defer k.saving.Unlock()
	k.mu.Lock()
	current := k.current
	unsaved := k.unsaved
	k.unsaved = false
	k.mu.Unlock()
	if !unsaved {
		return nil
	}
	data, err := json.Marshal(current)
	if err == nil {
		err = k.storage.Save(ctx, data)
	}
	if err != nil {
		k.mu.Lock()
		k.unsaved = true
		k.mu.Unlock()
	}
	return err
}

// Close stops the background saves and makes a last one.
func (k *Keeper) Close(ctx context.Context) error {
	k.stop()
	k.wg.Wait()
	return k.Flush(ctx)
}

func (k *Keeper) run(ctx context.Context) {
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-k.dirty:
		case <-retry:
		}
		err := k.Flush(ctx)
		if err != nil && retry == nil && ctx.Err() == nil {
			k.logger.Warn("cannot save the state; trying again", "error", err)
		}
		retry = nil
		if err != nil {
			retry = time.After(saveRetry)
		}
	}
}

// store is the state of one run of tsnet. Keeper.mu guards its entries.
type store struct {
	keeper  *Keeper
	entries entries
}

func (s *store) ReadState(key ipn.StateKey) ([]byte, error) {
	s.keeper.mu.Lock()
	defer s.keeper.mu.Unlock()
	value, ok := s.entries[key]
	if !ok {
		return nil, ipn.ErrStateNotExist
	}
	return bytes.Clone(value), nil
}

func (s *store) WriteState(key ipn.StateKey, value []byte) error {
	k := s.keeper
	k.mu.Lock()
	defer k.mu.Unlock()
	if value == nil {
		delete(s.entries, key)
	} else {
		s.entries[key] = bytes.Clone(value)
	}
	if s.entries.joined() && !maps.EqualFunc(s.entries, k.current.Entries, bytes.Equal) {
		k.current.Entries = maps.Clone(s.entries)
		k.unsaved = true
		select {
		case k.dirty <- struct{}{}:
		default:
		}
	}
	return nil
}
