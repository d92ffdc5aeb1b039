package tailnet_test

import (
	"errors"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tailmoor/tailmoor/controller/test/headscale"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

func TestNodeLifecycle(t *testing.T) {
	eachDialect(t, tailnet.Options{}, func(t *testing.T, tn *tailnet.Tailnet, _ tailnet.Dialect) {
		ctx := t.Context()
		device := register(t, tn, "router", "tag:r", "10.3.0.0/24", "10.1.0.0/24")
		eventually(t, "it is online", func() bool { return listed(t, tn, device.ID).Online })
		key := must(tn.Client.PreAuthKeys(ctx))(t)[0]
		approved := must(tn.Client.ApproveRoutes(ctx, device.ID, prefixes("10.9.0.0/24", "10.1.0.0/24")))(t)
		if !strings.HasPrefix(approved.MachineKey, "mkey:") || approved.CreatedAt.IsZero() {
			t.Errorf("node = %+v, want a machine key and a creation time", approved)
		}
		want := headscale.Node{
			ID:              "1",
			Name:            "router",
			GivenName:       "router",
			MachineKey:      approved.MachineKey,
			CreatedAt:       approved.CreatedAt,
			Addresses:       []netip.Addr{netip.MustParseAddr("100.64.0.1"), netip.MustParseAddr("fd7a:115c:a1e0::1")},
			Tags:            []string{"tag:r"},
			Online:          true,
			KeyID:           key.ID,
			KeyPrefix:       key.Prefix,
			AvailableRoutes: prefixes("10.1.0.0/24", "10.3.0.0/24"),
			ApprovedRoutes:  prefixes("10.1.0.0/24", "10.9.0.0/24"),
			SubnetRoutes:    prefixes("10.1.0.0/24"),
		}
		compare := func(source string, got headscale.Node) {
			if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{})); diff != "" {
				t.Errorf("%s (-want +got):\n%s", source, diff)
			}
		}
		compare("approval", approved)
		compare("list", listed(t, tn, device.ID))
		want.SubnetRoutes = nil
		compare("get", must(tn.Client.Node(ctx, device.ID))(t))
		want.ApprovedRoutes = nil
		compare("cleared", must(tn.Client.ApproveRoutes(ctx, device.ID, nil))(t))

		check(t, tn.ExpireNode(ctx, device.ID))
		if expiry := listed(t, tn, device.ID).Expiry; expiry.IsZero() || expiry.After(time.Now()) {
			t.Errorf("expiry = %s, want one in the past", expiry)
		}
		check(t, tn.Client.DeleteNode(ctx, device.ID))
		check(t, tn.Client.DeleteNode(ctx, device.ID))
		_, getErr := tn.Client.Node(ctx, device.ID)
		_, approveErr := tn.Client.ApproveRoutes(ctx, device.ID, nil)
		if !errors.Is(getErr, headscale.ErrNotFound) || !errors.Is(approveErr, headscale.ErrNotFound) {
			t.Errorf("on a deleted node: %v and %v, want ErrNotFound", getErr, approveErr)
		}
		if next := register(t, tn, "router", "tag:r"); next.ID == device.ID || next.IPv4 == device.IPv4 {
			t.Errorf("the id or address of a deleted node came back: %s, %s", next.ID, next.IPv4)
		}
	})
}

func TestAWrongURLIsNotAnEmptyTailnet(t *testing.T) {
	eachDialect(t, tailnet.Options{}, func(t *testing.T, tn *tailnet.Tailnet, _ tailnet.Dialect) {
		for _, suffix := range []string{"/api/v1", "/elsewhere"} {
			client := must(headscale.New(headscale.Config{URL: tn.URL + suffix, APIKey: tn.APIKey, CAPEM: tn.CAPEM}))(t)
			defer client.Close()
			_, policyErr := client.Policy(t.Context())
			for _, err := range []error{
				policyErr, client.DeleteNode(t.Context(), "1"),
				client.ExpirePreAuthKey(t.Context(), "1"), client.ExpireAPIKey(t.Context(), "000000000000"),
			} {
				// 0.28 answers some unknown paths with a web page, which gets other words.
				wantText(t, err, "the URL")
			}
		}
	})
}

func TestGivenNames(t *testing.T) {
	eachDialect(t, tailnet.Options{}, func(t *testing.T, tn *tailnet.Tailnet, dialect tailnet.Dialect) {
		var devices []*tailnet.Device
		for _, tc := range []struct{ hostname, want, legacy string }{
			{"web", "web", "web"},
			{"web", "web-1", `web-\w{8}`},
			{"web", "web-2", `web-\w{8}`},
			{"My_Web.Prod", "my-web-prod", `invalid-\w+`},
			{strings.Repeat("a", 70), "a{63}", `invalid-\w+`},
			{"x", "x", `invalid-\w+`},
		} {
			if dialect == tailnet.V028 {
				tc.want = tc.legacy
			}
			devices = append(devices, register(t, tn, tc.hostname, "tag:a"))
			got := listed(t, tn, devices[len(devices)-1].ID).GivenName
			if !regexp.MustCompile("^" + tc.want + "$").MatchString(got) {
				t.Errorf("%s is named %s, want %s", tc.hostname, got, tc.want)
			}
		}
		check(t, tn.Client.DeleteNode(t.Context(), devices[0].ID))
		check(t, devices[1].SetRoutes(t.Context(), prefixes("10.1.0.0/24")...))
		if got := listed(t, tn, devices[1].ID).GivenName; (got == "web") != (dialect != tailnet.V028) {
			t.Errorf("once the name was free, the second web is %s", got)
		}
	})
}

func TestAutoApproval(t *testing.T) {
	tn := start(t, tailnet.Options{})
	ctx := t.Context()
	const policy = `{"tagOwners": {"tag:r": []}, ` +
		`"autoApprovers": {"routes": {"10.1.0.0/24": ["tag:r"], "10.2.0.5/32": ["tag:r"]}}}`
	router := register(t, tn, "router", "tag:r", "10.1.0.5/32", "10.2.0.0/24")
	stranger := register(t, tn, "other", "tag:x", "10.1.0.0/24")
	want := func(when string, device *tailnet.Device, routes ...string) {
		t.Helper()
		if got := listed(t, tn, device.ID).ApprovedRoutes; !slices.Equal(got, prefixes(routes...)) {
			t.Errorf("%s: approved %v, want %v", when, got, routes)
		}
	}
	want("with no policy", router)
	check(t, tn.SetPolicy(ctx, policy))
	want("advertised first", router, "10.1.0.5/32")
	want("another tag", stranger)
	want("policy first", register(t, tn, "late", "tag:r", "10.1.0.0/25"), "10.1.0.0/25")

	must(tn.Client.ApproveRoutes(ctx, router.ID, nil))(t)
	want("removed by hand", router)
	check(t, tn.SetPolicy(ctx, policy))
	want("same policy again", router, "10.1.0.5/32")

	check(t, router.SetRoutes(ctx, prefixes("10.1.0.6/32")...))
	want("replaced", router, "10.1.0.5/32", "10.1.0.6/32")
	check(t, tn.SetPolicy(ctx, `{}`))
	want("approver gone", router, "10.1.0.5/32", "10.1.0.6/32")
}

func TestPrimaryElection(t *testing.T) {
	const route = "10.1.0.0/24"
	tn := start(t, tailnet.Options{
		Policy:       `{"tagOwners": {"tag:r": []}, "autoApprovers": {"routes": {"10.1.0.0/24": ["tag:r"]}}}`,
		OfflineAfter: 100 * time.Millisecond,
	})
	ctx := t.Context()
	wantPrimary := func(what string, ids ...string) {
		t.Helper()
		eventually(t, what, func() bool {
			var primaries []string
			for _, node := range must(tn.Client.Nodes(ctx))(t) {
				if len(node.SubnetRoutes) > 0 {
					primaries = append(primaries, node.ID)
				}
			}
			return slices.Equal(primaries, ids)
		})
	}
	first := register(t, tn, "first", "tag:r", route)
	second := register(t, tn, "second", "tag:r", route)
	wantPrimary("the first to join is primary", first.ID)
	check(t, first.SetRoutes(ctx))
	wantPrimary("a withdrawal fails over", second.ID)
	check(t, first.SetRoutes(ctx, prefixes(route)...))
	wantPrimary("a router that returns stays a standby", second.ID)
	check(t, tn.Client.DeleteNode(ctx, second.ID))
	wantPrimary("a deletion fails over", first.ID)
	check(t, first.Close())
	wantPrimary("an offline router serves nothing")
	if node := listed(t, tn, first.ID); node.Online || len(node.ApprovedRoutes) != 1 {
		t.Errorf("node = %+v, want it offline and still approved", node)
	}
}

func TestSetTagsTakesOnlyDeclaredTags(t *testing.T) {
	tn := start(t, tailnet.Options{Policy: `{"tagOwners": {"tag:b": []}}`})
	device := register(t, tn, "web", "tag:a")
	wantText(t, tn.SetTags(t.Context(), device.ID, "tag:c"), "400")
	wantText(t, tn.SetTags(t.Context(), device.ID), "400")
	check(t, tn.SetTags(t.Context(), device.ID, "tag:b"))
	if tags := listed(t, tn, device.ID).Tags; !slices.Equal(tags, []string{"tag:b"}) {
		t.Errorf("tags = %v", tags)
	}
}
