package state

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"tailscale.com/atomicfile"
)

// documentName is the file in a folder, and the key in a Secret.
const documentName = "state.json"

const lockPoll = 200 * time.Millisecond

type dirStorage struct {
	lock   *os.File
	path   string
	loaded []byte
}

// LockDir creates dir if need be, and waits for the lock on it. It tells
// waiting why it waits. The kernel drops the lock of a process that dies.
func LockDir(ctx context.Context, dir string, waiting func(message string)) (Storage, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("node.state.dir: %w", err)
	}
	lock, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, fmt.Errorf("node.state.dir: %w", err)
	}
	v := &dirStorage{lock: lock, path: filepath.Join(dir, documentName)}
	err = flock(ctx, lock, waiting)
	if err == nil {
		v.loaded, err = os.ReadFile(v.path)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, errors.Join(fmt.Errorf("node.state.dir: %w", err), lock.Close())
	}
	return v, nil
}

func flock(ctx context.Context, lock *os.File, waiting func(string)) error {
	for {
		err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) && !errors.Is(err, syscall.EINTR) {
			return os.NewSyscallError("flock", err)
		}
		waiting("another process holds " + lock.Name())
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(lockPoll):
		}
	}
}

func (v *dirStorage) Load() []byte { return v.loaded }

func (v *dirStorage) Save(_ context.Context, document []byte) error {
	return atomicfile.WriteFile(v.path, document, 0o600)
}

func (v *dirStorage) Lost() <-chan struct{} { return nil }

func (v *dirStorage) Release(context.Context) error { return v.lock.Close() }
