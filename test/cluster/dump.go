//go:build e2e

package cluster

import (
	"fmt"
	"net/url"
	"os"
	"strings"
	"testing"
)

// dumpIfFailed prints the state once, and keeps a copy with the node's logs. It reads no Secret's data.
func (c *Cluster) dumpIfFailed(t testing.TB) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !t.Failed() || c.dumped {
		return
	}
	c.dumped = true

	var dump strings.Builder
	show := func(args ...string) {
		printed, err := c.TryKubectl("", append(args, "--request-timeout=30s")...)
		if err != nil {
			printed += err.Error()
		}
		fmt.Fprintf(&dump, "\n$ kubectl %s\n%s", strings.Join(args, " "), printed)
	}
	show("get", "tailmoor", "--all-namespaces", "-o", "yaml")
	for _, namespace := range append([]string{ControllerNamespace}, c.namespaces...) {
		show("-n", namespace, "get", "deployments,statefulsets,pods,services,configmaps,secrets,networkpolicies")
		show("-n", namespace, "get", "gateways,httproutes", "-o",
			`jsonpath={range .items[*]}{.kind} {.metadata.name}: {.status}{"\n"}{end}`)
		show("-n", namespace, "events")
		pods, _ := c.TryKubectl("", "-n", namespace, "get", "pods", "-o", "name") // The first call has shown any error.
		for pod := range strings.FieldsSeq(pods) {
			show("-n", namespace, "logs", pod, "--all-containers", "--tail=100")
			show("-n", namespace, "get", pod, "-o", "jsonpath={.status.containerStatuses[*]['state','lastState']}")
		}
	}
	t.Log(dump.String())
	err := os.WriteFile(c.node.path("log", url.PathEscape(t.Name())+".txt"), []byte(dump.String()), 0o600)
	if err != nil {
		t.Log(err)
	}
}
