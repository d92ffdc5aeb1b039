package manifest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/internal/textfile"
)

var extensions = []string{".yaml", ".yml", ".json"}

// expand turns the user's paths into the files to read, in order.
func expand(paths []string, recursive bool) ([]string, error) {
	if len(paths) == 0 {
		return nil, errors.New(`no input: name a file, a folder, or "-" for standard input`)
	}
	var files []string
	for _, path := range paths {
		if path == textfile.Stdin {
			if slices.Contains(files, textfile.Stdin) {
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
