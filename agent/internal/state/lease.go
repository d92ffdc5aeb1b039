package state

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

const (
	holderAnnotation  = "tsunaro.io/state-holder"
	renewedAnnotation = "tsunaro.io/state-renewed"

	renewEvery = 10 * time.Second
	// takeOverAfter is measured on the waiting side's own clock. The time in
	// the annotation only has to change, so clocks need not agree.
	takeOverAfter = 30 * time.Second
	leasePoll     = 250 * time.Millisecond
	errorRetry    = 2 * time.Second
	maxConflicts  = 5
)

// ErrLost means that another process has taken the state over.
var ErrLost = errors.New("another agent has taken over the state")

type secretStorage struct {
	client *SecretClient
	holder string
	logger *slog.Logger
	loaded []byte
	lost   chan struct{}
	stop   context.CancelFunc
	wg     sync.WaitGroup

	// turn is held for a whole write, and guards what follows.
	turn chan struct{}
	// wanted should be in the Secret, and stored last was.
	wanted, stored []byte
}

// LeaseSecret waits for the lease on a Secret, and renews it until Release.
// It tells waiting why it waits. A lease in the name of holder is taken at once.
func LeaseSecret(
	ctx context.Context,
	client *SecretClient,
	holder string,
	logger *slog.Logger,
	waiting func(message string),
) (Storage, error) {
	v := &secretStorage{
		client: client,
		holder: holder,
		logger: logger,
		lost:   make(chan struct{}),
		turn:   make(chan struct{}, 1),
	}
	if err := v.acquire(ctx, waiting); err != nil {
		client.api.Close()
		return nil, err
	}
	// The lease has to outlast ctx, through the drain.
	ctx, v.stop = context.WithCancel(context.WithoutCancel(ctx))
	v.wg.Go(func() { v.renew(ctx) })
	return v, nil
}

func (v *secretStorage) acquire(ctx context.Context, waiting func(string)) error {
	var seen string
	var since time.Time
	for {
		s, err := v.client.get(ctx)
		if err == nil {
			holder := s.annotation(holderAnnotation)
			if lease := holder + " " + s.annotation(renewedAnnotation); lease != seen {
				seen = lease
				since = time.Now()
			}
			if holder != "" && holder != v.holder && time.Since(since) < takeOverAfter {
				waiting(fmt.Sprintf("Pod %q holds Secret %s", holder, v.client.name))
			} else {
				// The patch is not cancelled: a lease taken unawares would never be released.
				err = v.client.patch(context.WithoutCancel(ctx), v.claim(s))
				if err == nil {
					v.loaded = s.Data[documentName]
					v.wanted = v.loaded
					v.stored = v.loaded
					return nil
				}
			}
		}
		wait := leasePoll
		if err != nil && !errors.Is(err, errConflict) && ctx.Err() == nil {
			// The holder could not renew either, so this time does not count.
			seen = ""
			wait = errorRetry
			waiting(err.Error())
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(wait):
		}
	}
}

// claim is the patch that takes or renews the lease, if s is still current.
func (v *secretStorage) claim(s *secret) *secret {
	var patch secret
	patch.Metadata.ResourceVersion = s.Metadata.ResourceVersion
	patch.Metadata.Annotations = map[string]*string{
		holderAnnotation:  &v.holder,
		renewedAnnotation: new(time.Now().UTC().Format(time.RFC3339Nano)),
	}
	return &patch
}

// renew goes on through an outage: a serving agent stops only on seeing that
// it has been replaced.
func (v *secretStorage) renew(ctx context.Context) {
	for wait := renewEvery; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		switch err := v.write(ctx, nil, false); {
		case errors.Is(err, ErrLost) || ctx.Err() != nil:
			return
		case err != nil && wait == renewEvery:
			v.logger.Warn("cannot renew the lease on the state; still serving", "error", err)
			wait = errorRetry
		case err == nil && wait != renewEvery:
			v.logger.Info("the lease on the state is renewed again")
			wait = renewEvery
		}
	}
}

// write brings the Secret up to date with document, or for nil with the last one,
// and renews or releases the lease. ctx also ends the wait for another write, which
// a silent API server can hold up for longer than a stopping agent has.
func (v *secretStorage) write(ctx context.Context, document []byte, release bool) error {
	select {
	case v.turn <- struct{}{}:
		defer func() { <-v.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if document != nil {
		v.wanted = document
	}
	for range maxConflicts {
		select {
		case <-v.lost:
			return ErrLost
		default:
		}
		s, err := v.client.get(ctx)
		if err != nil {
			return err
		}
		if !v.holds(s) {
			close(v.lost)
			return ErrLost
		}
		patch := v.claim(s)
		if release {
			patch.Metadata.Annotations = map[string]*string{holderAnnotation: nil, renewedAnnotation: nil}
		}
		if len(v.wanted) > 0 && !bytes.Equal(s.Data[documentName], v.wanted) {
			patch.Data = map[string][]byte{documentName: v.wanted}
		}
		err = v.client.patch(ctx, patch)
		if err == nil {
			v.stored = v.wanted
		}
		if !errors.Is(err, errConflict) {
			return err
		}
	}
	return errConflict
}

// holds reports whether s is ours to write. With no holder it has been
// recreated or stripped, unless a successor came, wrote and went unseen.
func (v *secretStorage) holds(s *secret) bool {
	if holder := s.annotation(holderAnnotation); holder != "" {
		return holder == v.holder
	}
	document := s.Data[documentName]
	return len(document) == 0 || bytes.Equal(document, v.stored) || bytes.Equal(document, v.wanted)
}

func (v *secretStorage) Load() []byte { return v.loaded }

func (v *secretStorage) Save(ctx context.Context, document []byte) error {
	return v.write(ctx, document, false)
}

func (v *secretStorage) Lost() <-chan struct{} { return v.lost }

func (v *secretStorage) Release(ctx context.Context) error {
	v.stop()
	v.wg.Wait()
	defer v.client.api.Close()
	return v.write(ctx, nil, true)
}
