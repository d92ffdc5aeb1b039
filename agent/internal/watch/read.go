package watch

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"time"

	"github.com/tailmoor/tailmoor/proxy"
)

// maxSize is far above any envelope, bundle or hosts file. It stops a mistyped
// path from filling the memory.
const maxSize = 16 << 20

// Read returns the content of one file.
func Read(path string) proxy.File {
	// Opening a pipe would block.
	switch info, err := os.Stat(path); {
	case err != nil:
	case !info.Mode().IsRegular():
		return proxy.File{Err: fmt.Errorf("%s is not a regular file", path)}
	case info.Size() > maxSize:
		return proxy.File{Err: fmt.Errorf("%s is larger than %d MiB", path, maxSize>>20)}
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return proxy.File{Err: err}
	}
	return proxy.File{Content: content}
}

// settledAge is how long ago a file must have been written for its time stamp to show the next write.
const settledAge = 2 * time.Second

// Cache spares reading files again that have not changed. The zero value is empty.
type Cache struct{ files map[string]cachedFile }

type cachedFile struct {
	proxy.File
	// info is from before the read, and nil if it would not show a change.
	info fs.FileInfo
}

// Clear makes the next call read every file.
func (c *Cache) Clear() { c.files = nil }

// ReadAll reads files until two passes agree, so that a swap in the middle
// does not pair an old certificate with a new key.
func (c *Cache) ReadAll(paths []string) map[string]proxy.File {
	var last map[string]proxy.File
	for range 5 {
		files := make(map[string]proxy.File, len(paths))
		kept := make(map[string]cachedFile, len(paths))
		for _, path := range paths {
			kept[path] = c.read(path)
			files[path] = kept[path].File
		}
		c.files = kept
		if last != nil && maps.EqualFunc(files, last, Same) {
			return files
		}
		last = files
	}
	return last
}

func (c *Cache) read(path string) cachedFile {
	info, err := os.Stat(path)
	if err != nil || time.Since(info.ModTime()) < settledAge {
		return cachedFile{File: Read(path)}
	}
	if cached := c.files[path]; cached.Err == nil && cached.info != nil && unchanged(cached.info, info) {
		return cached
	}
	return cachedFile{File: Read(path), info: info}
}

func unchanged(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
}

// Same reports whether two reads had the same outcome.
func Same(a, b proxy.File) bool {
	if a.Err != nil || b.Err != nil {
		return a.Err != nil && b.Err != nil && a.Err.Error() == b.Err.Error()
	}
	return bytes.Equal(a.Content, b.Content)
}
