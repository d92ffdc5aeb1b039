//go:build e2e

package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"
)

const (
	// Image holds the controller and the agent.
	Image = imageRepository + ":" + imageTag

	// BrokenImage is on the node, and has neither of them.
	BrokenImage = pauseImage

	imageRepository = "localhost/tailmoor"
	imageTag        = "e2e"
	backendImage    = "localhost/backend:e2e"
	pauseImage      = "localhost/pause:e2e" // node.sh has it too.
)

// buildImages leaves the archives where node.sh imports them from.
func (r run) buildImages() error {
	const backend = "COMMANDS=./test/cluster/internal/backend"
	if err := r.makeImage("product", Image); err != nil {
		return err
	}
	if err := r.makeImage("backend", backendImage, backend, "IMAGE_CMD=/backend"); err != nil {
		return err
	}
	return r.makeImage("pause", pauseImage, backend, "IMAGE_CMD=/backend pause")
}

// makeImage goes through `make image`, so that the suite tests what users build.
func (r run) makeImage(folder, name string, variables ...string) error {
	args := []string{
		"-s", "-C", r.checkout, "image", "OUT=" + r.path(folder), "IMAGE=" + name, "ARCHS=" + runtime.GOARCH,
		"VERSION=" + imageTag,
	}
	if output, err := exec.Command("make", append(args, variables...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("building %s: %w\n%s", name, err, output)
	}
	return nil
}

// OldAgentImage returns an image whose agent reads no envelope above the given version. The first
// call for a version builds it.
func (c *Cluster) OldAgentImage(t testing.TB, latest int) string {
	t.Helper()
	c.node.mu.Lock()
	defer c.node.mu.Unlock()
	if c.node.oldAgents[latest] == "" {
		folder := fmt.Sprintf("agent-v%d", latest)
		name := imageRepository + ":" + folder
		overlay, err := c.node.writeOverlay(folder, latest)
		check(t, err)
		check(t, c.node.makeImage(folder, name, "COMMANDS=./cmd/agent", "IMAGE_CMD=/agent",
			"BUILD_FLAGS=-overlay="+overlay))
		c.LoadImage(t, c.node.path(folder, "image.tar"))
		c.node.oldAgents[latest] = name
	}
	return c.node.oldAgents[latest]
}

func (r run) writeOverlay(name string, latest int) (string, error) {
	source := r.path(name + ".go")
	overlay := r.path(name + ".json")
	replacements, err := json.Marshal(struct{ Replace map[string]string }{
		map[string]string{filepath.Join(r.checkout, "envelope", "latest.go"): source},
	})
	return overlay, errors.Join(err,
		os.WriteFile(source, fmt.Appendf(nil, "package envelope\n\nconst Latest = %d\n", latest), 0o600),
		os.WriteFile(overlay, replacements, 0o600))
}

// LoadImage imports an archive into the node's containerd.
func (c *Cluster) LoadImage(t testing.TB, archive string) {
	t.Helper()
	file, err := os.Open(archive)
	check(t, err)
	defer file.Close()
	cmd := c.node.ctr("images", "import", "-")
	cmd.Stdin = file
	_, err = output(cmd)
	check(t, err)
}

// PackImage makes an image of the programs in a folder, loads it, and returns its name.
func (c *Cluster) PackImage(t testing.TB, folder, tag string) string {
	t.Helper()
	name, archive := imageRepository+":"+tag, c.node.path(tag+".tar")
	cmd := exec.Command("go", "run", "./deploy/internal/mkimage", "-name", name, "-o", archive,
		runtime.GOARCH+"="+folder)
	cmd.Dir = c.node.checkout
	_, err := output(cmd)
	check(t, err)
	c.LoadImage(t, archive)
	return name
}

// NewerImage returns [Image] under another tag.
func (c *Cluster) NewerImage(t testing.TB) string {
	t.Helper()
	const name = Image + "-newer"
	_, err := output(c.node.ctr("images", "tag", "--force", Image, name))
	check(t, err)
	return name
}

func (n *node) ctr(args ...string) *exec.Cmd {
	// containerd's socket is in the node's own /run.
	ctr := []string{"--target", strconv.Itoa(n.process.Process.Pid), "--mount", "ctr", "--namespace", "k8s.io"}
	return exec.Command("nsenter", append(ctr, args...)...)
}
