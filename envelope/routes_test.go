package envelope

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func longSample(t *testing.T) string {
	t.Helper()
	content, err := os.ReadFile("testdata/v8-routes.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func roundTrip(t *testing.T, e Envelope) {
	t.Helper()
	data, err := Encode(e)
	if err != nil {
		t.Fatal(err)
	}
	again, err := Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	e.Version = RoutesVersion
	if diff := cmp.Diff(&e, again, sameAddresses); diff != "" {
		t.Error(diff)
	}
}

func TestTheLongFormSurvivesEncodingWithThousandsOfRoutes(t *testing.T) {
	e, err := Decode([]byte(longSample(t)))
	if err != nil {
		t.Fatal(err)
	}
	for i := range 1200 {
		route := e.Routes[1]
		route.ID = fmt.Sprint("copy-", i)
		e.Routes = append(e.Routes, route)
	}
	roundTrip(t, *e)
}

func TestEveryReleasedIngressHasAValidLongForm(t *testing.T) {
	for _, version := range []int{1, 2, 3, 6, 7, 8} {
		short := released(version)
		roundTrip(t, short.LongForm())
		if diff := cmp.Diff(released(version), short, sameAddresses); diff != "" {
			t.Errorf("version %d was changed: %s", version, diff)
		}
	}
}

func TestTheLongFormOrdersPathsAndSpellsOutTheDefaultTimeout(t *testing.T) {
	short := released(6)
	web := &short.Targets[1]
	web.Timeouts = Timeouts{}
	web.Routes = append(web.Routes, PathRoute{Path: "/api/v1", PathType: PathPrefix, Backend: web.Backend})
	var ids []string
	for _, route := range short.LongForm().Routes {
		ids = append(ids, fmt.Sprint(route.ID, " ", route.Timeouts.BackendRequest.Or(0)))
	}
	want := []string{
		"db 0s", "web/exact/api/health 30s", "web/prefix/api/v1 30s", "web/prefix/api 30s", "web 30s",
		"web/redirect 0s", "quic 0s",
	}
	if !slices.Equal(ids, want) {
		t.Errorf("got %q, want %q", ids, want)
	}
}

func TestAMistakeInTheLongFormIsNamed(t *testing.T) {
	for _, c := range []struct{ from, to, want string }{
		{"version: 8", "version: 7", "needs version 8"},
		{"weight: 1000000", "weight: 1000001", "routes[1].backends[0].weight"},
		{"port: 5432, protocol", "port: 70000, protocol", "listeners[2].port"},
		{"port: 80, protocol", "port: 443, protocol", "listeners[1].port"},
		{"protocol: tcp", "protocol: sctp", "listeners[2].protocol"},
		{"certificates: [shop]", "certificates: [other]", "listeners[0].certificates[0]"},
		{"listeners: [db]", "listeners: [db, http]", "both tcp and http"},
		{"listeners: [db]", "listeners: [http]", "needs exactly one route"},
		{"[{name: postgres}]", "[{name: canary}]", "only for http routes"},
		{"[{name: postgres}]", "[{name: missing}]", "routes[3].backends[0].name"},
		{"id: broken", "id: api", "routes[2].id"},
		{"access: {}, ", "", "routes[2].access: is required"},
		{"status: 503", "status: 200", "routes[2].status"},
		{"status: 503", "status: 503, backends: [{name: web}]", "exactly one of"},
		{"hosts: [shop.example.com], a", "hosts: [a*.example.com], a", "routes[2].hosts[0]"},
		{"(?i)/api(/|$)(.*)", "/api)|(.*", "match.path"},
		{"(?i)/api(/|$)(.*)", "/(?!admin)", "match.path"},
		{"(?i)/api(/|$)(.*)", "/a{1000}b{1000}c{1000}", "too complex"},
		{"pathType: regex", "pathType: prefix", "match.path"},
		{"name: X-Region", "name: Tailscale-User-Login", "match.headers[0].name"},
		{"name: X-Forwarded-Prefix", "name: tailscale_user_login", "set[0].name"},
		{"name: X-Forwarded-Prefix", "name: X-Forwarded-For", "set[0].name"},
		{"name: X-Forwarded-Prefix", "name: Content-Length", "set[0].name"},
		{"value: /api}", `value: "a\r\nb: c"}`, "set[0].value"},
		{"path: /$2", `path: "/$2 HTTP/1.1"`, "rewrite.path"},
		{"host: api.internal", `host: "a b"`, "rewrite.host"},
		{"scheme: https", "url: //other.test", "redirect.url"},
		{"scheme: https", "scheme: https, url: /x", "needs either url"},
		{"https://*.example.com", "https://*example.com", "allowOrigins[0]"},
		{"cookie: route", `cookie: "a;b"`, "affinity.cookie"},
		{"namespace: shop, name: web, portName", "namespace: ../x, name: web, portName", "service.namespace"},
		{"callers:", "targets: [{name: a, mode: tcp, port: 1, backend: {address: 'a:1'}}]\ncallers:", "in place of"},
	} {
		_, err := Decode([]byte(strings.Replace(longSample(t), c.from, c.to, 1)))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %s: got %v, want %q", c.to, err, c.want)
		}
	}
}

func TestAStatusWithTooManyBackendsKeepsThoseThatFail(t *testing.T) {
	var status Status
	for i := range 6000 {
		backend := BackendStatus{Name: fmt.Sprint("backend-", i), Probe: ProbeReachable, Service: &ServiceStatus{}}
		status.Backends = append(status.Backends, backend)
	}
	status.Backends[5999].Probe = ProbeTLSFailed
	data, err := EncodeStatus(status)
	if err != nil {
		t.Fatal(err)
	}
	got, err := DecodeStatus(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	if got.Backends[0].Name != "backend-5999" || got.Omitted+len(got.Backends) != 6000 {
		t.Errorf("the first is %s, and %d are omitted beside %d", got.Backends[0].Name, got.Omitted, len(got.Backends))
	}
}
