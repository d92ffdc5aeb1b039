package tailnet_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/controller/test/headscale"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// raw makes a request that the client would not, to a tailnet with PlainHTTP.
func raw(t *testing.T, tn *tailnet.Tailnet, method, path, body string) (int, string) {
	t.Helper()
	req := must(http.NewRequestWithContext(t.Context(), method, tn.URL+"/api/v1/"+path, strings.NewReader(body)))(t)
	req.Close = true
	req.Header.Set("Authorization", "Bearer "+tn.APIKey)
	req.Header.Set("Content-Type", "application/json")
	resp := must(http.DefaultClient.Do(req))(t)
	defer resp.Body.Close()
	return resp.StatusCode, string(must(io.ReadAll(resp.Body))(t))
}

// The client hides these differences, so only this test shows that the dialects have them.
func TestStatusesOnTheWire(t *testing.T) {
	eachDialect(t, tailnet.Options{PlainHTTP: true}, func(t *testing.T, tn *tailnet.Tailnet, dialect tailnet.Dialect) {
		must(tn.UserKey(t.Context(), "demo"))(t)
		own := must(headscale.APIKeyPrefix(tn.APIKey))(t)
		for _, tc := range []struct {
			method, path, body string
			before, since      int
			text               string
		}{
			{"GET", "policy", "", 500, 500, "acl policy not found"},
			{"PUT", "policy", `{"policy": "["}`, 500, 400, "setting policy"},
			{"GET", "node/9", "", 404, 404, "node not found"},
			{"GET", "node?user=zed", "", 500, 404, "user not found"},
			{"GET", "node?user=demo", "", 200, 200, "[]"},
			{"POST", "node/9/approve_routes", `{}`, 400, 404, "node no longer exists"},
			{"POST", "node/9/approve_routes", `{"routes": ["10.0.0.1"]}`, 500, 400, "parsing route"},
			{"POST", "user", `{"name": "demo"}`, 500, 409, "user"},
			{"POST", "apikey", `{"colour": "red"}`, 200, 422, ""},
			{"POST", "apikey/expire", `{}`, 400, 400, "prefix"},
			{"POST", "apikey/expire", `{"prefix": "000000000000"}`, 500, 404, "record not found"},
			{"POST", "preauthkey", `{"aclTags": ["web"]}`, 400, 400, "tag:"},
			{"DELETE", "preauthkey?id=1", "", 200, 200, "{}"},
			{"GET", "preauthkey", "", 200, 200, "[]"},
			{"POST", "preauthkey/expire", `{"id": "1"}`, 200, 404, ""},
			{"GET", "dns", "", 404, 404, ""},
			{"DELETE", "apikey/" + own, "", 200, 200, "{}"},
			{"GET", "health", "", 401, 401, "Unauthorized"},
		} {
			want := tc.before
			if dialect == tailnet.V030 {
				want = tc.since
			}
			status, body := raw(t, tn, tc.method, tc.path, tc.body)
			if status != want || !strings.Contains(body, tc.text) {
				t.Errorf("%s %s %s = %d %s, want %d with %q", tc.method, tc.path, tc.body, status, body, want, tc.text)
			}
		}
	})
}

// This is why the client refuses to send an empty policy.
func TestEmptyPolicyOpensTheTailnetAtTheNextStart(t *testing.T) {
	tn := start(t, tailnet.Options{
		PlainHTTP: true,
		Policy:    `{"acls": [{"action": "accept", "src": ["*"], "dst": ["*:81"]}]}`,
	})
	if status, body := raw(t, tn, http.MethodPut, "policy", `{"policy": ""}`); status != http.StatusOK {
		t.Fatalf("%d %s", status, body)
	}
	open := func() bool {
		web := join(t, tn, tailnet.PeerOptions{User: "web"})
		demo := join(t, tn, tailnet.PeerOptions{User: "demo"})
		echo(t, web, ":80", ":81")
		wantEcho(t, demo, at(web.IPv4, 81))
		return connects(t, demo, at(web.IPv4, 80))
	}
	if open() {
		t.Error("the old rules went before the restart")
	}
	check(t, tn.Stop())
	check(t, tn.Resume(t.Context()))
	eventually(t, "everything is allowed", open)
}

func TestPeersOfferOnlyLoopbackEndpoints(t *testing.T) {
	tn := start(t, tailnet.Options{})
	web := join(t, tn, tailnet.PeerOptions{User: "web"})
	demo := join(t, tn, tailnet.PeerOptions{User: "demo"})
	eventually(t, "an endpoint is known", func() bool {
		who, err := must(demo.TSNet().LocalClient())(t).WhoIs(t.Context(), web.IPv4.String())
		if err != nil {
			return false
		}
		for _, endpoint := range who.Node.Endpoints {
			if !endpoint.Addr().IsLoopback() {
				t.Errorf("%s is offered", endpoint)
			}
		}
		return len(who.Node.Endpoints) > 0
	})
}
