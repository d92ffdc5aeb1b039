package projected

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	dataLink    = "..data"
	pendingLink = "..data_tmp"
)

// Write makes files the whole projected content of dir, which it creates if
// need be. Names may hold slashes. The files go into a new timestamped folder,
// and one rename of the ..data link switches them all. Calls for one dir must
// not overlap.
func Write(dir string, files map[string][]byte) error {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	previous, err := os.Readlink(filepath.Join(dir, dataLink))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	next, err := stage(dir, files)
	if err != nil {
		return err
	}
	if err := os.Symlink(next, filepath.Join(dir, pendingLink)); err != nil {
		return err
	}
	if err := os.Rename(filepath.Join(dir, pendingLink), filepath.Join(dir, dataLink)); err != nil {
		return err
	}
	for name := range files {
		top, _, _ := strings.Cut(name, "/")
		err := os.Symlink(filepath.Join(dataLink, top), filepath.Join(dir, top))
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	if previous == "" {
		return nil
	}
	return retire(dir, previous, next)
}

// stage writes files into a new folder of dir and returns that folder's name.
func stage(dir string, files map[string][]byte) (string, error) {
	for name := range files {
		if !filepath.IsLocal(name) || strings.HasPrefix(name, "..") {
			return "", fmt.Errorf("projecting %q: the name must be relative and must not start with two dots", name)
		}
	}
	folder, err := os.MkdirTemp(dir, time.Now().UTC().Format("..2006_01_02_15_04_05."))
	if err != nil {
		return "", err
	}
	for name, content := range files {
		path := filepath.Join(folder, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
			return "", err
		}
		if err := os.WriteFile(path, content, 0o600); err != nil {
			return "", err
		}
	}
	return filepath.Base(folder), nil
}

// retire removes the previous folder, and the links to what only it held.
func retire(dir, previous, next string) error {
	entries, err := os.ReadDir(filepath.Join(dir, previous))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if _, err := os.Lstat(filepath.Join(dir, next, entry.Name())); errors.Is(err, fs.ErrNotExist) {
			if err := os.Remove(filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	return os.RemoveAll(filepath.Join(dir, previous))
}
