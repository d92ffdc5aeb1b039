//go:build e2e

package cluster

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

func (c *Cluster) loadEchoImage(t testing.TB) {
	t.Helper()
	program := c.node.path("echo-basic")
	_, err := c.node.goCommand("build", "-ldflags=-s -w", "-o", program, echoPackage)
	check(t, err)
	c.loadSuiteImage(t, "echo-basic", program, "65532:65532")
}

// loadCoreDNSImage runs it as root, because the program has no file capability for port 53.
func (c *Cluster) loadCoreDNSImage(t testing.TB) {
	t.Helper()
	program, err := exec.LookPath("coredns")
	check(t, err)
	binary, err := elf.Open(program)
	if err != nil || slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Fatalf("%s is not a static binary: take it off the PATH, and .ci/tools installs one that is", program)
	}
	check(t, binary.Close())
	c.loadSuiteImage(t, "coredns", program, "0:0")
}

// loadSuiteImage loads a program under every name that the suite's manifests give to that image. They set
// no command, so it needs an entrypoint, which the product's image builder does not give.
func (c *Cluster) loadSuiteImage(t testing.TB, repository, program, user string) {
	t.Helper()
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: runtime.GOARCH,
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       v1.Config{Entrypoint: []string{"/" + repository}, User: user},
	})
	check(t, err)
	image, err = mutate.AppendLayers(image, layerOf(t, program, repository))
	check(t, err)
	images := map[name.Tag]v1.Image{}
	for _, tag := range c.suiteTags(t, repository) {
		images[tag] = image
	}
	archive := c.node.path(repository + ".tar")
	check(t, tarball.MultiWriteToFile(archive, images))
	c.LoadImage(t, archive)
}

func layerOf(t testing.TB, program, path string) v1.Layer {
	t.Helper()
	content, err := os.ReadFile(program)
	check(t, err)
	var layer bytes.Buffer
	files := tar.NewWriter(&layer)
	check(t, files.WriteHeader(&tar.Header{Name: path, Mode: 0o755, Size: int64(len(content))}))
	_, err = files.Write(content)
	check(t, errors.Join(err, files.Close()))
	return static.NewLayer(layer.Bytes(), types.DockerUncompressedLayer)
}

func (c *Cluster) suiteTags(t testing.TB, repository string) (tags []name.Tag) {
	t.Helper()
	module, err := c.node.moduleFolder(suiteModule)
	check(t, err)
	manifests, err := filepath.Glob(filepath.Join(module, "tests", "*.yaml"))
	check(t, err)
	image := regexp.MustCompile(`image: (\S+/` + repository + `:\S+)`)
	for _, manifest := range append(manifests, filepath.Join(module, "base", "manifests.yaml")) {
		text, err := os.ReadFile(manifest)
		check(t, err)
		for _, match := range image.FindAllSubmatch(text, -1) {
			tag, err := name.NewTag(string(match[1]))
			check(t, err)
			tags = append(tags, tag)
		}
	}
	if len(tags) == 0 {
		t.Fatalf("no manifest in %s names the image %s", module, repository)
	}
	return tags
}
