//go:build e2e

package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const toolboxManifest = `
apiVersion: v1
kind: Pod
metadata: {name: %s}
spec:
  terminationGracePeriodSeconds: 1
  automountServiceAccountToken: false
  containers:
    - name: backend
      image: %s
      env: [{name: PATH, value: "/usr/bin:/bin"}]
      volumeMounts: [%s{name: tmp, mountPath: /tmp}]
  volumes: [%s{name: tmp, emptyDir: {}}]
`

// Toolbox starts a Pod with the servers of package echo and the machine's own programs, such as sh and tar. Its
// namespace is no longer restricted.
func (c *Cluster) Toolbox(t testing.TB, namespace, name string) {
	t.Helper()
	var mounts, volumes string
	for _, folder := range []string{"usr", "bin", "lib", "lib64"} {
		if _, err := os.Stat("/" + folder); err == nil {
			mounts += fmt.Sprintf("{name: %[1]s, mountPath: /%[1]s, readOnly: true}, ", folder)
			volumes += fmt.Sprintf("{name: %[1]s, hostPath: {path: /%[1]s}}, ", folder)
		}
	}
	c.Kubectl(t, "label", "namespace", namespace, "pod-security.kubernetes.io/enforce-")
	c.Apply(t, namespace, fmt.Sprintf(toolboxManifest, name, backendImage, mounts, volumes))
	c.WaitReady(t, namespace, "pod/"+name)
}

// AuditEvent is a line of the API server's audit log, which has only the requests of the ingress kubernetes-api.
type AuditEvent struct {
	Verb, RequestURI string
	SourceIPs        []string
	ImpersonatedUser struct {
		Username string
		Groups   []string
	}
	ResponseStatus struct{ Code int }
}

// AuditLog returns the events so far.
func (c *Cluster) AuditLog(t testing.TB) (events []AuditEvent) {
	t.Helper()
	text, err := os.ReadFile(c.node.path("log", "audit.log"))
	check(t, err)
	for line := range bytes.Lines(text) {
		var event AuditEvent
		if json.Unmarshal(line, &event) == nil { // The last may be half written.
			events = append(events, event)
		}
	}
	return events
}

// detourRules reset a Pod's connections to the API server, and lead its new ones to another port of the node.
const detourRules = `
table ip detour {
	chain divert {
		type nat hook prerouting priority dstnat - 20
		ip saddr %[1]s ip daddr 10.96.0.1 tcp dport 443 dnat to %[2]s
	}
	chain end {
		type filter hook prerouting priority mangle
		ip saddr %[1]s meta l4proto tcp ct reply proto-src 6443 reject with tcp reset
	}
}`

// DistantAPIServer adds a round trip's delay between a Pod and the API server until the test ends. It counts the
// handshakes that ask for the server by its name, which only those for proxied requests do.
func (c *Cluster) DistantAPIServer(t testing.TB, podIP string, roundTrip time.Duration) (handshakes *atomic.Int32) {
	t.Helper()
	listener, err := net.Listen("tcp", NodeAddress+":0")
	check(t, err)
	handshakes = new(atomic.Int32)
	var relays sync.WaitGroup
	relays.Go(func() {
		for pod, err := listener.Accept(); err == nil; pod, err = listener.Accept() {
			relays.Go(func() { relayToAPIServer(t.Context(), pod, roundTrip/2, handshakes) })
		}
	})
	c.cleanup(t, func(context.Context) error {
		listener.Close()
		relays.Wait()
		_, err := output(exec.Command("nft", "delete", "table", "ip", "detour"))
		return err
	})
	nft := exec.Command("nft", "-f", "-")
	nft.Stdin = strings.NewReader(fmt.Sprintf(detourRules, podIP, listener.Addr()))
	_, err = output(nft)
	check(t, err)
	return handshakes
}

func relayToAPIServer(ctx context.Context, pod net.Conn, delay time.Duration, handshakes *atomic.Int32) {
	defer pod.Close()
	defer context.AfterFunc(ctx, func() { pod.Close() })()
	server, err := net.Dial("tcp", NodeAddress+":6443")
	if err != nil {
		return
	}
	defer server.Close()
	hello := make([]byte, 16<<10)
	n, _ := pod.Read(hello)
	if bytes.Contains(hello[:n], []byte("kubernetes.default.svc")) {
		handshakes.Add(1)
	}
	var back sync.WaitGroup
	defer back.Wait()
	back.Go(func() { copyLate(pod, server, delay) })
	copyLate(server, io.MultiReader(bytes.NewReader(hello[:n]), pod), delay)
}

// copyLate writes each piece so long after it was read, and closes to at the end.
func copyLate(to io.WriteCloser, from io.Reader, delay time.Duration) {
	type piece struct {
		content []byte
		due     time.Time
	}
	pieces := make(chan piece, 256)
	go func() {
		defer close(pieces)
		buf := make([]byte, 32<<10)
		for n, err := from.Read(buf); err == nil; n, err = from.Read(buf) {
			pieces <- piece{bytes.Clone(buf[:n]), time.Now().Add(delay)}
		}
	}()
	defer to.Close()
	for p := range pieces {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.content) // The other direction ends the connection.
	}
}
