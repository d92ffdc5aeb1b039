package roles

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/tailmoor/tailmoor/agent"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

func TestARouterLogsWhoUsesWhichHostAndWhenThatEnds(t *testing.T) {
	t.Parallel()
	tn := tailnet.New(t, tailnet.Options{Policy: policy(routedGrant("tag:client", "*"))})
	client := join(t, tn, "client", "tag:client")
	log := must(os.Create(filepath.Join(t.TempDir(), "log")))
	t.Cleanup(func() { log.Close() })
	e := router(lan4)
	e.AccessLog = true
	start(t, tn, e, newSite(t).dial, nil, func(o *agent.Options) {
		o.Logger = slog.New(slog.NewTextHandler(log, nil))
		o.AccessLog = o.Logger
	})
	await := func(line string) {
		t.Helper()
		eventually(t, func() error {
			if text := must(os.ReadFile(log.Name())); !regexp.MustCompile(line).Match(text) {
				return fmt.Errorf("no line has %s:\n%s", line, text)
			}
			return nil
		})
	}
	host := at("10.20.0.1", echoPort)
	check(t, client.WaitReachable(t.Context(), host))
	flow := dialPeer(t, client, "udp", host)
	eventually(t, func() error { return datagramTrip(flow) })
	const trail = `"access %s" tags=tag:client node=client\S* address=\S+ protocol=%s host=10.20.0.1 port=%d `
	await(fmt.Sprintf(trail, "started", "tcp", echoPort))
	await(fmt.Sprintf(trail, "started", "udp", echoPort))

	check(t, tn.SetPolicy(t.Context(), policy(routedGrant("tag:client", "tcp:9"))))
	await(fmt.Sprintf(trail, "ended", "tcp", echoPort) + ".*the policy no longer")
	await(fmt.Sprintf(trail, "ended", "udp", echoPort) + ".*the policy no longer")
	await("msg=connection .*tags=tag:client .*to=" + host)
	await("msg=flow .*tags=tag:client .*to=" + host)
}
