package main

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/x509roots/fallback/bundle"
)

var machines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}

// file is a file or folder in an image or archive.
type file struct {
	path    string
	mode    fs.FileMode
	content []byte
}

// platform is the file system of one architecture.
type platform struct {
	arch  string
	files []file
}

// readPlatforms reads arguments of the form ARCH=FOLDER, and sorts them by architecture.
func readPlatforms(args []string) ([]platform, error) {
	if len(args) == 0 {
		return nil, errors.New("no binaries: give ARCH=FOLDER")
	}
	base, err := baseFiles()
	if err != nil {
		return nil, err
	}
	var platforms []platform
	for _, arg := range slices.Sorted(slices.Values(args)) {
		arch, folder, _ := strings.Cut(arg, "=")
		if _, known := machines[arch]; !known || folder == "" {
			return nil, fmt.Errorf("%q is neither amd64=FOLDER nor arm64=FOLDER", arg)
		}
		if slices.ContainsFunc(platforms, func(p platform) bool { return p.arch == arch }) {
			return nil, fmt.Errorf("%s is given twice", arch)
		}
		binaries, err := readBinaries(arch, folder)
		if err != nil {
			return nil, err
		}
		platforms = append(platforms, platform{arch: arch, files: slices.Concat(base, binaries)})
	}
	return platforms, nil
}

func baseFiles() ([]file, error) {
	var roots []byte
	for root := range bundle.Roots() {
		// PEM cannot say that a root is trusted only in part, so such a root is left out.
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	if len(roots) == 0 {
		return nil, errors.New("the module golang.org/x/crypto/x509roots/fallback has no CA roots: " +
			"choose another version in go.mod")
	}
	const folder = fs.ModeDir | 0o755
	return []file{
		{"etc", folder, nil},
		{"etc/group", 0o644, []byte("nonroot:x:65532:\n")},
		{"etc/passwd", 0o644, []byte("nonroot:x:65532:65532::/tmp:/nonexistent\n")},
		{"etc/ssl", folder, nil},
		{"etc/ssl/certs", folder, nil},
		{"etc/ssl/certs/ca-certificates.crt", 0o644, roots},
		{"tmp", fs.ModeDir | fs.ModeSticky | 0o777, nil},
	}, nil
}

func readBinaries(arch, folder string) ([]file, error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	if len(entries) == 0 {
		return nil, fmt.Errorf("%s is empty", folder)
	}
	var files []file
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		binary, err := elf.NewFile(bytes.NewReader(content))
		if err != nil || binary.Machine != machines[arch] {
			return nil, fmt.Errorf("%s is not a binary for linux/%s", path, arch)
		}
		if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
			return nil, fmt.Errorf("%s needs shared libraries, and the image has none: "+
				"build it with CGO_ENABLED=0", path)
		}
		files = append(files, file{entry.Name(), 0o755, content})
	}
	return files, nil
}

// writeTar leaves out whatever differs between two builds: times and owners.
func writeTar(w io.Writer, files []file) error {
	archive := tar.NewWriter(w)
	for _, f := range files {
		header := &tar.Header{
			Name:    f.path,
			Mode:    int64(f.mode.Perm()),
			Size:    int64(len(f.content)),
			ModTime: time.Unix(0, 0),
		}
		if f.mode.IsDir() {
			header.Name += "/"
		}
		if f.mode&fs.ModeSticky != 0 {
			header.Mode |= 0o1000
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(f.content); err != nil {
			return err
		}
	}
	return archive.Close()
}

func unpack(folder string, files []file) error {
	for _, f := range files {
		path := filepath.Join(folder, f.path)
		var err error
		if f.mode.IsDir() {
			err = os.MkdirAll(path, 0o755)
		} else {
			err = os.WriteFile(path, f.content, f.mode)
		}
		if err != nil {
			return err
		}
		if err := os.Chmod(path, f.mode); err != nil { // Whatever the umask.
			return err
		}
	}
	return nil
}
