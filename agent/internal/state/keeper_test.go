package state

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"tailscale.com/ipn"
)

const server = "https://control.invalid"

func logIn(t *testing.T, store ipn.StateStore, machineKey string) {
	for key, value := range map[ipn.StateKey]string{
		ipn.MachineKeyStateKey: machineKey, ipn.KnownProfilesStateKey: "{}", ipn.CurrentProfileStateKey: "profile-1",
		"profile-1": "{}",
	} {
		check(t, store.WriteState(key, []byte(value)))
	}
}

func machineKey(t *testing.T, k *Keeper) string {
	store := k.Saved()
	if store == nil {
		return ""
	}
	key, err := store.ReadState(ipn.MachineKeyStateKey)
	check(t, err)
	return string(key)
}

// inDir is one life of an agent. It returns the machine key that it found.
func inDir(t *testing.T, dir, server, registration string, use func(*Keeper)) string {
	storage, err := LockDir(t.Context(), dir, func(message string) { t.Fatal(message) })
	check(t, err)
	k := Keep(storage, server, registration, quiet)
	found := machineKey(t, k)
	if use != nil {
		use(k)
	}
	check(t, k.Close(t.Context()))
	check(t, storage.Release(t.Context()))
	return found
}

func TestOnlyAnIdentityThatJoinedReplacesTheSavedOne(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	inDir(t, dir, server, "", func(k *Keeper) { logIn(t, k.Fresh(), "first") })
	inDir(
		t,
		dir,
		server,
		"",
		func(k *Keeper) { check(t, k.Fresh().WriteState(ipn.MachineKeyStateKey, []byte("refused"))) },
	)
	if got := inDir(t, dir, server+"/", "", func(k *Keeper) { logIn(t, k.Fresh(), "second") }); got != "first" {
		t.Errorf("after a refusal the identity is %q", got)
	}
	if got := inDir(t, dir, server, "", nil); got != "second" {
		t.Errorf("after a join the identity is %q", got)
	}
	if info, err := os.Stat(filepath.Join(dir, documentName)); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("want a private file, got %v, %v", info, err)
	}
}

func TestForeignOrDamagedStateIsNoIdentity(t *testing.T) {
	dir := t.TempDir()
	inDir(t, dir, server, "one", func(k *Keeper) { logIn(t, k.Fresh(), "first") })
	found := inDir(t, dir, server, "two", nil) + inDir(t, dir, "https://other.invalid", "one", nil)
	check(t, os.Truncate(filepath.Join(dir, documentName), 100))
	found += inDir(t, dir, server, "one", nil)
	if found != "" {
		t.Errorf("found the identity %q", found)
	}
}

func TestAFailedSaveIsRetried(t *testing.T) {
	withHolder(t, func(t *testing.T, f *fakeAPI, a Storage) {
		k := Keep(a, server, "", quiet)
		defer func() { check(t, k.Close(context.Background())) }()
		f.edit(func() { f.cutOff["a"] = true })
		logIn(t, k.Fresh(), "first")
		synctest.Wait()
		if k.Flush(t.Context()) == nil {
			t.Fatal("a flush passes in an outage")
		}
		f.edit(func() { f.cutOff["a"] = false })
		time.Sleep(2 * saveRetry)
		next := Keep(f.lease(t, "a", time.Second), server, "", quiet)
		if got := machineKey(t, next); got != "first" {
			t.Errorf("the saved identity is %q", got)
		}
		check(t, next.Close(t.Context()))
	})
}
