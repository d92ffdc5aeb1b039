package router_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
)

func TestEachIdentityFieldBlocksEveryWrite(t *testing.T) {
	t.Parallel()
	s := running(t, balanced)
	s.settle()
	writes := s.childWrites()
	claims := s.object().Status
	// The new route would be written, if anything were.
	s.Patch(s.gw, `{hostname: other, routes: {lan: [10.51.0.0/24]}}`)
	s.Says(s.gw, "Ready=False/IdentityChanged", "spec.hostname was router", "deletionPolicy: Delete")
	undo := `hostname: router`
	for _, c := range []struct{ field, change, undo string }{
		{"spec.tags", `tags: ["tag:other"]`, `tags: ["tag:fabric"]`},
		{"spec.dns.zone", `dns: {zone: other.example.com}`, `dns: {zone: ts.example.com}`},
		{"spec.tailnetRef.name", `tailnetRef: {name: other}`, `tailnetRef: {name: $W}`},
		{"spec.dns.serviceName", `dns: {serviceName: other}`, `dns: {serviceName: null}`},
		{"spec.stateSecretRef.name", `stateSecretRef: {name: other}`, `stateSecretRef: null`},
		{
			"spec.service.loadBalancerIP",
			`service: {loadBalancerIP: 192.0.2.131}`,
			`service: {loadBalancerIP: 192.0.2.130}`,
		},
		{"spec.dns.serviceClusterIP", `dns: {serviceClusterIP: 10.96.0.54}`, `dns: {serviceClusterIP: null}`},
		{
			"spec.service.loadBalancerClass",
			`service: {loadBalancerClass: example.com/other}`,
			`service: {loadBalancerClass: null}`,
		},
		{"spec.authKeySecretRef.name", `authKeySecretRef: {name: other}`, `authKeySecretRef: null`},
	} {
		s.Patch(s.gw, "{"+undo+", "+c.change+"}")
		s.Says(s.gw, "Ready=False/IdentityChanged", "created, "+c.field+" was")
		now := s.object().Status
		equal(t, "claims",
			[]any{now.Tailnet, now.Hostname, now.Tags, now.NodeID},
			[]any{claims.Tailnet, claims.Hostname, claims.Tags, claims.NodeID})
		undo = c.undo
	}
	s.Patch(s.Tailnet(), `{server: "https://127.0.0.1:1"}`)
	s.Says(s.gw, "Ready=False/IdentityChanged", "the Tailnet's spec.server was "+s.Headscale.URL)
	s.Patch(s.gw, "{"+undo+"}")
	s.Says(s.gw, "Ready=False/IdentityChanged", "was "+s.Headscale.URL+". ")
	equal(t, "writes", s.childWrites(), writes)

	s.Patch(s.Tailnet(), `{server: "`+s.Headscale.URL+`"}`)
	s.becomeReady()
	s.routes("[10.51.0.0/24 192.0.2.128/28]")
}

func TestNoOtherFieldBlocks(t *testing.T) {
	t.Parallel()
	s := running(t, balanced)
	before := s.uids()
	for _, change := range []string{
		`{deletionPolicy: Delete}`, `{deletionPolicy: Retain}`, `{image: "agent:2"}`,
		`{routes: {lan: [10.51.0.0/24, "fd00:51::/64"], advertiseEgressTargets: true}}`,
		`{service: {tailnetLBCIDR: 192.0.2.128/27, poolLabels: {zone: a}}}`,
		`{dns: {address: 192.0.2.53, allowFrom: ["group:admins"], image: "coredns:1", wildcardAddress: 10.51.0.80}}`,
		`{dns: {staticRecords: [{name: nas.ts.example.com, address: 10.51.0.9}], aliasZones: [alias.example], ` +
			`extraZones: [{zone: corp.example, upstreams: [10.51.0.1]}]}}`,
		// These say what was the default.
		`{stateSecretRef: {name: $W-gw-state}, dns: {serviceName: $W-gw-dns}, tags: ["tag:fabric", "tag:fabric"]}`,
	} {
		s.Patch(s.gw, change)
		s.Ready(s.gw)
	}
	s.Patch(s.Tailnet(),
		`{apiUrl: "`+s.Headscale.URL+`", authKeyLifetime: 2h, proxy: {probeInterval: 1m, podLabels: {team: net}}}`)
	s.Patch(s.gw, `{routes: {lan: [10.52.0.0/24]}}`)
	s.Ready(s.gw)
	dns := s.Node.Envelope(s.gw).Gateway.DNS
	equal(t, "records", fmt.Sprint(dns.Records, dns.WildcardAddress, dns.AliasZones, dns.ExtraZones),
		"[{nas.ts.example.com 10.51.0.9 }] 10.51.0.80 [alias.example] [{corp.example [10.51.0.1]}]")
	equal(t, "objects", s.uids(), before)
	equal(t, "Pods", len(s.Node.Starts(s.gw)), 1)
}

func TestAnOldReceiptBlocksAndIsStillTornDown(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"1", "2"} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			s := running(t)
			s.Patch(s.gw, `{suspend: true}`)
			s.Condition(s.gw, "Ready=False/Suspended")
			old := &corev1.ConfigMap{
				ObjectMeta: s.meta("-fresh"),
				Data: map[string]string{
					"receipt.json": `{"format": ` + format + `, "objects": "of another shape"}`,
				},
			}
			old.Labels = map[string]string{plan.LabelRouterUID: string(s.object().UID)}
			s.remove(old)
			s.Must(s.Client.Create(t.Context(), old))
			// Without its label, nothing says whose this is.
			s.merge(&corev1.ServiceAccount{ObjectMeta: s.meta("")}, `{"metadata":{"labels":null}}`)
			writes := s.childWrites()
			s.resume()
			s.Patch(s.gw, `{suspend: false, routes: {lan: [10.51.0.0/24]}}`)
			s.Says(s.gw, "Ready=False/FreshBlocked", "format "+format,
				"delete the router with deletionPolicy: Delete and recreate it")
			equal(t, "writes", s.childWrites(), writes)
			s.tearDown()
			s.holdsOnly("ServiceAccount")
			equal(t, "nodes and keys", fmt.Sprint(s.Nodes(), s.Keys()), "[] []")
		})
	}
}

func TestTheLoserOfATagCreatesNothing(t *testing.T) {
	t.Parallel()
	s := running(t)
	late := s.Declare(s.Router("late"),
		`{suspend: false, hostname: late, routes: {lan: [10.51.0.0/24]}, dns: {zone: `+fixture.Zone+`}}`)
	s.Condition(late, "Ready=False/TagConflict")
	for _, write := range s.OwnWrites() {
		if write.Mentions(late.Name) && strings.Contains(write.Path, "/namespaces/") {
			t.Errorf("the loser got %s", write)
		}
	}
	s.Ready(s.gw)
}
