package router_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/controller/test/fixture"
)

func TestADeletedTailnetRemovesARouterWhosePolicyIsDelete(t *testing.T) {
	t.Parallel()
	s := running(t, `{deletionPolicy: Delete, replicas: 2}`)
	s.Delete(s.Tailnet())
	s.Gone(s.Tailnet())
	equal(t, "nodes and keys", fmt.Sprint(s.Nodes(), s.Keys()), "[] []")
	s.holdsOnly()
	s.Condition(s.gw, "Ready=False/NoTailnet")

	s.CreateTailnet("")
	s.becomeReady()
	equal(t, "nodes", len(s.Nodes()), 2)
}

func TestADeletedTailnetLeavesARetainedRouterItsNodeAlone(t *testing.T) {
	t.Parallel()
	s := running(t)
	s.Declare(s.Ingress("db"),
		`{allowFrom: ["group:staff"], exposes: [{name: db, port: 1, backend: {service: db, port: 1}}]}`)
	names := func() string { return s.ConfigMapEntry(s.name+"-coredns", "hosts") }
	s.Until("the router has the ingress's name", func() bool { return names() != "" })
	s.Delete(s.Tailnet())
	s.Gone(s.Tailnet())
	equal(t, "the names", names(), "")
	equal(t, "nodes", len(s.Nodes()), 1)
	node := s.Nodes()[0]
	equal(t, "the node", []any{node.Online, fmt.Sprint(node.SubnetRoutes)}, []any{true, "[10.50.0.0/24]"})
	equal(t, "keys", len(s.Keys()), 0)
	equal(t, "whether the policy has its entries", strings.Contains(s.LivePolicy().Text(), "10.50.0.0/24"), false)
}

func TestARetainedRouterLeavesNoUnspentKey(t *testing.T) {
	t.Parallel()
	for _, first := range []string{"the Tailnet", "the router"} {
		t.Run(first+" is deleted", func(t *testing.T) {
			t.Parallel()
			s := newScenario(t, fixture.WorldOptions{}, `{image: "`+fixture.ImageReadingUpTo+`4"}`)
			s.start()
			s.Condition(s.gw, "Ready=False/EnvelopeRejected")
			equal(t, "keys before", len(s.Keys()), 1)
			deleted := s.gw
			if first == "the Tailnet" {
				deleted = s.Tailnet()
			}
			s.Delete(deleted)
			s.Gone(deleted)
			equal(t, "keys after", len(s.Keys()), 0)
		})
	}
}
