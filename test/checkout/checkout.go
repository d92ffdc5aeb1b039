package checkout

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Path returns the absolute form of a path such as "deploy/crds", in the checkout that holds the
// working directory.
func Path(name string) (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, filepath.FromSlash(name)), nil
		}
	}
	return "", errors.New("found no go.mod above the working directory: run the tests inside the repository")
}

// DependOn makes go test drop the running test's cached result once anything under dir changes. It
// is for files that only a child process reads: go test knows just those that the test has looked at.
func DependOn(dir string) error {
	return filepath.WalkDir(dir, func(_ string, _ fs.DirEntry, err error) error { return err })
}
