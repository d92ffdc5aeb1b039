package main

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// writeArchive writes the index as an OCI layout, with Docker's manifest.json beside it.
func writeArchive(output, imageName string, index v1.ImageIndex) error {
	files, err := layoutFiles(imageName, index)
	if err != nil {
		return err
	}
	manifest, err := dockerManifest(imageName, index)
	if err != nil {
		return err
	}
	var archive bytes.Buffer
	if err := writeTar(&archive, append(files, file{"manifest.json", 0o644, manifest})); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(output), 0o755); err != nil {
		return err
	}
	return os.WriteFile(output, archive.Bytes(), 0o644)
}

func layoutFiles(imageName string, index v1.ImageIndex) ([]file, error) {
	folder, err := os.MkdirTemp("", "mkimage-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	written, err := layout.Write(folder, empty.Index)
	if err != nil {
		return nil, err
	}
	err = written.AppendIndex(index, layout.WithAnnotations(map[string]string{
		"io.containerd.image.name":          imageName,
		"org.opencontainers.image.ref.name": imageName[strings.LastIndex(imageName, ":")+1:],
	}))
	if err != nil {
		return nil, err
	}
	var files []file
	err = fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if entry.IsDir() {
			files = append(files, file{name, fs.ModeDir | 0o755, nil})
			return nil
		}
		content, err := os.ReadFile(filepath.Join(folder, name))
		files = append(files, file{name, 0o644, content})
		return err
	})
	return files, err
}

// dockerManifest serves Docker's classic image store, where a name has one architecture. It picks
// this machine's if the index has it.
func dockerManifest(imageName string, index v1.ImageIndex) ([]byte, error) {
	list, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	chosen := list.Manifests[0]
	for _, candidate := range list.Manifests {
		if candidate.Platform.Architecture == runtime.GOARCH {
			chosen = candidate
		}
	}
	image, err := index.Image(chosen.Digest)
	if err != nil {
		return nil, err
	}
	manifest, err := image.Manifest()
	if err != nil {
		return nil, err
	}
	blob := func(d v1.Descriptor) string { return path.Join("blobs", d.Digest.Algorithm, d.Digest.Hex) }
	entry := tarball.Descriptor{Config: blob(manifest.Config), RepoTags: []string{imageName}}
	for _, layer := range manifest.Layers {
		entry.Layers = append(entry.Layers, blob(layer))
	}
	return json.Marshal(tarball.Manifest{entry})
}
