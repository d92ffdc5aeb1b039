package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	stdinPath   = "-"
	stdinName   = "<stdin>"
	maxFileSize = 128 << 20
	bom         = "\uFEFF"
)

var extensions = []string{".yaml", ".yml", ".json"}

// expand turns the user's paths into the files to read, in order.
func expand(paths []string, recursive bool) ([]string, error) {
	if len(paths) == 0 {
		return nil, errors.New(`no input: name a file, a folder, or "-" for standard input`)
	}
	var files []string
	for _, path := range paths {
		if path == stdinPath {
			if slices.Contains(files, stdinPath) {
				return nil, errors.New(`"-" is given twice, but standard input can be read only once`)
			}
			files = append(files, path)
			continue
		}
		matches, err := match(path)
		if err != nil {
			return nil, err
		}
		for _, m := range matches {
			found, err := filesAt(m, recursive)
			if err != nil {
				return nil, err
			}
			files = append(files, found...)
		}
	}
	return files, nil
}

// match treats a path as a glob only if nothing has that very name.
func match(path string) ([]string, error) {
	if strings.HasPrefix(path, "http://") || strings.HasPrefix(path, "https://") {
		return nil, errors.New(`a URL cannot be read: download it, or pipe it to "-"`)
	}
	_, err := os.Stat(path)
	if err == nil {
		return []string{path}, nil
	}
	if matches, _ := filepath.Glob(path); len(matches) > 0 {
		return matches, nil
	}
	return nil, err
}

func filesAt(path string, recursive bool) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return []string{path}, nil
	}
	// The separator makes the walk enter a root that is a link to a folder.
	root := filepath.Clean(path) + string(filepath.Separator)
	var files []string
	var hint string
	err = filepath.WalkDir(root, func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && name != root && !recursive:
			hint = " (the folders inside it are read only with recursion)"
			return filepath.SkipDir
		case !d.IsDir() && slices.Contains(extensions, filepath.Ext(name)):
			files = append(files, name)
		}
		return nil
	})
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s has no file that ends in %s%s", path, strings.Join(extensions, ", "), hint)
	}
	return files, err
}

// ReadText reads a file, or stdin for "-", in any encoding that Read takes. It returns the name to
// use for it in messages, and its text as UTF-8.
func ReadText(path string, stdin io.Reader) (name string, text []byte, err error) {
	name, from := stdinName, stdin
	if path != stdinPath {
		file, err := os.Open(path)
		if err != nil {
			return "", nil, err
		}
		defer file.Close()
		name, from = path, file
	}
	if from == nil {
		return "", nil, errors.New("there is no standard input to read")
	}
	if text, err = readText(from); err != nil {
		return "", nil, fmt.Errorf("%s: %w", name, err)
	}
	return name, text, nil
}

func readText(from io.Reader) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(from, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(raw) > maxFileSize {
		return nil, fmt.Errorf("is larger than %d MiB", maxFileSize>>20)
	}
	// The UTF-8 mark goes first, or the decoder would hide bad bytes behind replacement characters.
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), bytes.TrimPrefix(raw, []byte(bom)))
	if err != nil {
		return nil, err
	}
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("line %d: is not UTF-8 text, nor UTF-16 with a byte order mark: save the file as UTF-8", number)
		}
	}
	// Files that were joined with cat each bring their own mark.
	return bytes.ReplaceAll(text, []byte("\n"+bom), []byte("\n")), nil
}
