//go:build e2e

package cluster_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/test/cluster"
	"github.com/tailmoor/tailmoor/test/cluster/echo"
	"github.com/tailmoor/tailmoor/test/stock"
)

var grantFor = flag.Duration("grant", 15*time.Second, "how long the contractor's grant lasts")

// A contractor has a stock client and curl, is in no group, and may not even ask the router for names.
type contractor struct {
	*stock.Node
	folder string
}

func (c contractor) curl(url string) (string, error) {
	cmd := c.Shell("exec curl -sS -i --no-buffer --connect-timeout 2 --cacert ca.crt " + url)
	cmd.Dir = c.folder
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	printed, err := cmd.CombinedOutput()
	return string(printed), err
}

func (c contractor) awaitStatus(t *testing.T, url string, status int) {
	t.Helper()
	cluster.Eventually(t, fmt.Sprint(status, " from ", url), func(context.Context) error {
		if printed, _ := c.curl(url); !strings.HasPrefix(printed, fmt.Sprint("HTTP/2 ", status)) {
			return fmt.Errorf("curl says: %s", printed)
		}
		return nil
	})
}

// grantHost runs the command, and returns the link and the end that it prints.
func (s *shop) grantHost(t *testing.T, host string, lifetime time.Duration) (link string, end time.Time) {
	t.Helper()
	printed := s.plugin(t, fmt.Sprintf("grant %s %s --for %s --timeout %s -o json",
		cluster.Outsider, host, lifetime, cluster.Patience))
	var made struct {
		URL       string
		ExpiresAt time.Time
	}
	check(t, json.NewDecoder(strings.NewReader(printed)).Decode(&made))
	wantPart(t, "the grant", printed, "status 0")
	return made.URL, made.ExpiresAt
}

// plugin returns what a command prints, and then its exit status.
func (s *shop) plugin(t *testing.T, line string) string {
	t.Helper()
	printed := s.Shell(t, t.TempDir(),
		fmt.Sprintf(`set +e; kubectl tailmoor %s --tailnet %s 2>&1; echo "status $?"`, line, s.tn.Name))
	t.Logf("kubectl tailmoor %s\n%s", line, printed)
	return printed
}

// It is not parallel, since it stops the controller.
func TestAGrantOpensOneHostAndEndsWhileTheControllerIsDown(t *testing.T) {
	g := applyRouter(t, "Delete", cluster.TailnetOptions{})
	s := newShopOn(t, g.Cluster, g.tn)
	admin := s.tn.Host(s.namespace, "admin")
	s.apply(t, exposes(plainWeb,
		"{name: admin, mode: http, port: 443, dnsLabel: admin, allowFrom: [group:staff], "+
			"backend: {service: shop, port: 8080}}"))
	guest := contractor{stock.Start(t, s.tn.Tailnet, s.RoutedHost(t).Namespace, cluster.Outsider, "guest"), t.TempDir()}
	s.WaitReady(t, s.namespace, shopIngress)
	g.WaitReady(t, "default", g.object)
	root := s.Shell(t, guest.folder, "kubectl tailmoor ca --tailnet "+s.tn.Name)
	check(t, os.WriteFile(filepath.Join(guest.folder, "ca.crt"), []byte(root), 0o600))
	wantPart(t, "why, at first", s.plugin(t, "why outsider "+admin), "The first missing link: DNS.")

	// The first grant lasts for however long the client takes to find its way.
	link, _ := s.grantHost(t, admin, time.Hour)
	guest.awaitStatus(t, link, 200)
	guest.awaitStatus(t, "https://"+s.host, 403)
	wantPart(t, "why", s.plugin(t, "why outsider "+admin), "Yes: outsider@ can use "+link)
	wantPart(t, "why, of the neighbour", s.plugin(t, "why outsider "+s.host), "The first missing link: list.")
	wantPart(t, "list", s.plugin(t, "list"), "outsider@ (until ")
	wantPart(t, "the diagnosis", s.plugin(t, "doctor"), "Nothing is broken.")

	_, end := s.grantHost(t, admin, *grantFor)
	var streamed string
	var cut error
	ended := make(chan time.Time, 1)
	go func() {
		streamed, cut = guest.curl(fmt.Sprintf("--max-time %.0f %s",
			(*grantFor + cluster.Patience).Seconds(), "https://"+admin+echo.StreamPath))
		ended <- time.Now()
	}()
	s.ScaleController(t, 0)
	if time.Now().After(end) {
		t.Error("the controller was not down before the grant ended")
	}
	late := (<-ended).Sub(end)
	if late < 0 || late > cluster.Patience/2 || cut == nil || !strings.HasPrefix(streamed, "HTTP/2 200") {
		t.Fatalf("the stream ended %s after the grant, with %v: %.300s", late, cut, streamed)
	}
	measured(t, "expiry of a grant to the end of a stock client's stream, with no controller", late)
	guest.awaitStatus(t, link, 403)
	wantPart(t, "why, afterwards", s.plugin(t, "why outsider "+admin), "The first missing link: list.")
	wantPart(t, "who-can, afterwards", s.plugin(t, "who-can "+admin), "No controller is at work.")
	wantPart(t, "the diagnosis, afterwards", s.plugin(t, "doctor"), "Broken at controller (NoLeader)")

	for _, want := range [][2]string{{"started", admin}, {"refused", s.host}, {"ended", admin}} {
		s.wantAuditLine(t, "access "+want[0], want[1])
	}
}

// wantAuditLine expects one such line for the contractor in the agent's log.
func (s *shop) wantAuditLine(t *testing.T, message, host string) {
	t.Helper()
	log := s.Kubectl(t, "-n", s.namespace, "logs", s.pod(t).Name)
	found := 0
	for text := range strings.Lines(log) {
		var line struct{ Msg, User, Node, Host string }
		if json.Unmarshal([]byte(text), &line) == nil && line.Msg == message && line.Host == host &&
			line.User == "outsider" && strings.HasPrefix(line.Node, "guest.") {
			found++
		}
	}
	if found == 0 || found > 1 && message != "access refused" {
		t.Errorf("the log has %d lines %q for outsider at %s:\n%s", found, message, host, log)
	}
}
