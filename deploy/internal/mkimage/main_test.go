package main

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// binaries returns a folder with an "agent" that is just an ELF header.
func binaries(t *testing.T, arch string) string {
	t.Helper()
	header := elf.Header64{Type: uint16(elf.ET_EXEC), Machine: uint16(machines[arch]), Version: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	content, err := binary.Append(nil, binary.LittleEndian, header)
	check(t, err)
	folder := t.TempDir()
	check(t, os.WriteFile(filepath.Join(folder, "agent"), content, 0o600))
	return folder
}

func archive(t *testing.T, archs ...string) string {
	t.Helper()
	output := filepath.Join(t.TempDir(), "image.tar")
	args := []string{"-name", "localhost/tailmoor:dev", "-cmd", "/agent", "-o", output}
	for _, arch := range archs {
		args = append(args, arch+"="+binaries(t, arch))
	}
	check(t, run(args, io.Discard))
	return output
}

func TestTheSameInputGivesTheSameBytes(t *testing.T) {
	first, err := os.ReadFile(archive(t, "amd64", "arm64"))
	check(t, err)
	second, err := os.ReadFile(archive(t, "arm64", "amd64"))
	check(t, err)
	if !bytes.Equal(first, second) {
		t.Error("two builds differ")
	}
}

func TestDockersViewIsANonRootImageWithRoots(t *testing.T) {
	image, err := tarball.ImageFromPath(archive(t, "amd64", "arm64"), nil)
	check(t, err)
	config, err := image.ConfigFile()
	check(t, err)
	if config.Config.User != "65532:65532" || config.Architecture != runtime.GOARCH {
		t.Errorf("user %q, architecture %q", config.Config.User, config.Architecture)
	}
	extracted := mutate.Extract(image)
	defer extracted.Close()
	var runnable, trusting bool
	files := tar.NewReader(extracted)
	for {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		check(t, err)
		content, err := io.ReadAll(files)
		check(t, err)
		switch header.Name {
		case "agent":
			runnable = header.Mode == 0o755
		case "etc/ssl/certs/ca-certificates.crt":
			trusting = x509.NewCertPool().AppendCertsFromPEM(content)
		}
	}
	if !runnable || !trusting {
		t.Errorf("the agent can be run: %v; there are CA roots: %v", runnable, trusting)
	}
}

func TestAPushHasBothArchitecturesUnderThePrintedDigest(t *testing.T) {
	for _, variable := range []string{
		"HOME", "DOCKER_CONFIG", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "REGISTRY_AUTH_FILE",
	} {
		t.Setenv(variable, filepath.Join(t.TempDir(), "none")) // Keeps the user's logins out.
	}
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	var printed strings.Builder
	check(t, run([]string{
		"-push", "-name", server.Listener.Addr().String() + "/tailmoor:v1",
		"amd64=" + binaries(t, "amd64"), "arm64=" + binaries(t, "arm64"),
	}, &printed))

	reference, err := name.NewDigest(strings.TrimSpace(printed.String()))
	check(t, err)
	index, err := remote.Index(reference)
	check(t, err)
	check(t, validate.Index(index))
	list, err := index.IndexManifest()
	check(t, err)
	if len(list.Manifests) != 2 || list.Manifests[1].Platform.String() != "linux/arm64" {
		t.Errorf("pushed %+v", list.Manifests)
	}
}

func TestUnpackWritesTheFilesForADockerfile(t *testing.T) {
	root := filepath.Join(t.TempDir(), "root")
	check(t, run([]string{"-unpack", root, "arm64=" + binaries(t, "arm64")}, io.Discard))
	for file, want := range map[string]string{
		"agent":                             "-rwxr-xr-x",
		"etc/ssl/certs/ca-certificates.crt": "-rw-r--r--",
		"tmp":                               "dtrwxrwxrwx",
	} {
		info, err := os.Stat(filepath.Join(root, file))
		check(t, err)
		if info.Mode().String() != want {
			t.Errorf("%s is %s, want %s", file, info.Mode(), want)
		}
	}
}

func TestBadInputIsRefusedWithItsCause(t *testing.T) {
	amd64 := binaries(t, "amd64")
	for want, args := range map[string][]string{
		"no binaries":                  {},
		"neither amd64=FOLDER":         {"mips=" + amd64},
		"not a binary for linux/arm64": {"arm64=" + amd64},
		"given twice":                  {"amd64=" + amd64, "amd64=" + amd64},
		"is empty":                     {"amd64=" + t.TempDir()},
		"not registry/repository:tag":  {"-name", "tailmoor", "amd64=" + amd64},
	} {
		err := run(append([]string{"-o", filepath.Join(t.TempDir(), "image.tar")}, args...), io.Discard)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", args, err, want)
		}
	}
}

func TestAPushNeedsARegistryAndATag(t *testing.T) {
	for _, text := range []string{
		"localhost/tailmoor:dev", "team/tailmoor:dev", "tailmoor:dev", "registry.example/tailmoor",
	} {
		if tag, err := parseName(text, true); err == nil {
			t.Errorf("%s would go to %s", text, tag.Name())
		}
	}
}
