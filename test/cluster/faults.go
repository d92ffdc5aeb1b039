//go:build e2e

package cluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// WithoutAPIServer kills the API server, calls meanwhile, and returns once a new one is ready.
func (c *Cluster) WithoutAPIServer(t testing.TB, meanwhile func()) {
	t.Helper()
	ready := func(context.Context) error {
		_, err := c.TryKubectl("", "get", "--raw", "/readyz", "--request-timeout=5s")
		return err
	}
	check(t, c.node.order("kill-apiserver"))
	defer func() {
		check(t, c.node.order("start-apiserver"))
		Eventually(t, "the API server", ready)
	}()
	Eventually(t, "the API server to end", func(ctx context.Context) error {
		if ready(ctx) == nil {
			return fmt.Errorf("it still answers at %s", NodeAddress)
		}
		return nil
	})
	meanwhile()
}

// order writes to node.sh's pipe. Opening it for reading too never blocks, even if the node has ended.
func (n *node) order(order string) error {
	pipe, err := os.OpenFile(n.path("orders"), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer pipe.Close()
	_, err = fmt.Fprintln(pipe, order)
	return err
}

// Kill sends SIGKILL to a running Pod's first container. The kubelet starts it again: at once the
// first time, and then with its backoff.
func (c *Cluster) Kill(t testing.TB, pod corev1.Pod) {
	t.Helper()
	c.Signal(t, pod, "SIGKILL")
}

// Signal sends a signal, such as SIGSTOP, to a running Pod's first container.
func (c *Cluster) Signal(t testing.TB, pod corev1.Pod, signal string) {
	t.Helper()
	id := strings.TrimPrefix(pod.Status.ContainerStatuses[0].ContainerID, "containerd://")
	_, err := output(c.node.ctr("tasks", "kill", "--signal", signal, id))
	check(t, err)
}

// Headscale's packets are misdirected, not dropped: its kernel would know of a drop, and send them
// again without the backoff that a real loss brings.
const cutOffRules = `
table ip %[1]s {
	chain in {
		type filter hook input priority 0
		ip saddr %[2]s tcp dport { %[3]d, %[4]d } drop
		ip saddr %[2]s udp dport %[5]d drop
	}
	chain out {
		type filter hook output priority 0
		ip daddr %[2]s tcp sport { %[3]d, %[4]d } tcp dport set 9
	}
}`

// CutOff loses all packets between Pods and Headscale, its relay and its STUN server, while it calls
// meanwhile. Unlike Stop, it resets no connection, and the test and its peers still get through.
func (tn *Tailnet) CutOff(t testing.TB, meanwhile func()) {
	t.Helper()
	nft := func(rules string) {
		cmd := exec.Command("nft", "--file", "-")
		cmd.Stdin = strings.NewReader(rules + "\n")
		_, err := output(cmd)
		check(t, err)
	}
	control, relay, stun := tn.Ports()
	nft(fmt.Sprintf(cutOffRules, tn.Name, podNetwork, control, relay, stun))
	defer nft("delete table ip " + tn.Name)
	meanwhile()
}
