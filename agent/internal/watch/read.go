package watch

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"

	"github.com/tailmoor/tailmoor/proxy"
)

// maxSize is far above any envelope, bundle or hosts file. It stops a mistyped
// path from filling the memory.
const maxSize = 16 << 20

// Read returns the content of one file.
func Read(path string) proxy.File {
	// Opening a pipe would block.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return proxy.File{Err: fmt.Errorf("%s is not a regular file", path)}
	}
	f, err := os.Open(path)
	if err != nil {
		return proxy.File{Err: err}
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(f, maxSize+1))
	switch {
	case err != nil:
		return proxy.File{Err: err}
	case len(content) > maxSize:
		return proxy.File{Err: fmt.Errorf("%s is larger than %d MiB", path, maxSize>>20)}
	}
	return proxy.File{Content: content}
}

// ReadAll reads files until two passes agree, so that a swap in the middle
// does not pair an old certificate with a new key.
func ReadAll(paths []string) map[string]proxy.File {
	var last map[string]proxy.File
	for range 5 {
		files := make(map[string]proxy.File, len(paths))
		for _, path := range paths {
			files[path] = Read(path)
		}
		if last != nil && maps.EqualFunc(files, last, Same) {
			break
		}
		last = files
	}
	return last
}

// Same reports whether two reads had the same outcome.
func Same(a, b proxy.File) bool {
	if a.Err != nil || b.Err != nil {
		return a.Err != nil && b.Err != nil && a.Err.Error() == b.Err.Error()
	}
	return bytes.Equal(a.Content, b.Content)
}
