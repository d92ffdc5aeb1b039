package translator_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// nginx writes annotations of ingress-nginx, each given as name=value, after allow-from.
func nginx(pairs ...string) string {
	annotations := staff
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		annotations += fmt.Sprintf(", nginx.ingress.kubernetes.io/%s: %q", name, value)
	}
	return annotations
}

func withNginx(t *testing.T, spec string, pairs ...string) outcome {
	t.Helper()
	return only(t, slices.Concat(surroundings(t), read(t, ours(nginx(pairs...), spec))))
}

func TestAnIngressHasNoTimeoutUnlessItAsksForOne(t *testing.T) {
	t.Parallel()
	if got := withNginx(t, rules(whole(web))).Routing.Routes[0].Timeouts; got != (envelope.Timeouts{}) {
		t.Errorf("the timeouts are %+v", got)
	}
	got := withNginx(t, rules(whole(web)), "proxy-read-timeout=600", "proxy-send-timeout=30s")
	want := envelope.Timeouts{
		Read: new(envelope.Duration(10 * time.Minute)),
		Send: new(envelope.Duration(30 * time.Second)),
	}
	if diff := cmp.Diff(want, got.Routing.Routes[0].Timeouts); diff != "" {
		t.Error(diff)
	}
}

func TestTheFiltersOfIngressNginx(t *testing.T) {
	t.Parallel()
	for pairs, want := range map[string]envelope.Filters{
		"proxy-body-size=8M":       {MaxBodyBytes: 8 << 20},
		"proxy-body-size=100":      {MaxBodyBytes: 100},
		"proxy-body-size=0":        {},
		"upstream-vhost=app:8080":  {Rewrite: envelope.Rewrite{Host: "app:8080"}},
		"rewrite-target=/":         {},
		"enable-cors=false":        {},
		"temporal-redirect=/moved": {Redirect: &envelope.Redirect{Status: 302, URL: "/moved"}},
		"permanent-redirect=https://a.example/b permanent-redirect-code=308": {
			Redirect: &envelope.Redirect{Status: 308, URL: "https://a.example/b"},
		},
		"permanent-redirect=https://A.example$request_uri": {
			Redirect: &envelope.Redirect{Status: 301, Scheme: "https", Host: "a.example"},
		},
		"enable-cors=true cors-allow-origin=https://a.example,https://*.b.example cors-allow-methods=GET " +
			"cors-allow-headers=X-A cors-expose-headers=X-B cors-allow-credentials=false cors-max-age=60": {
			CORS: &envelope.CORS{
				AllowOrigins:  []string{"https://a.example", "https://*.b.example"},
				AllowMethods:  []string{"GET"},
				AllowHeaders:  []string{"X-A"},
				ExposeHeaders: []string{"X-B"},
				MaxAge:        envelope.Duration(time.Minute),
			},
		},
	} {
		got := withNginx(t, rules(whole(web)), strings.Fields(pairs)...)
		if diff := cmp.Diff(want, got.Routing.Routes[0].Filters); diff != "" || len(got.Problems) > 0 {
			t.Errorf("%s: %v (-want +got):\n%s", pairs, got.Problems, diff)
		}
	}
}

func TestTheRoutesOfIngressNginx(t *testing.T) {
	t.Parallel()
	const pattern = "ImplementationSpecific /api(/|$)(.*) app:80"
	for _, c := range []struct{ pairs, path, generated, said string }{
		{"app-root=/app", "Prefix / app:80", "web app:80, exact / 302 /app", ""},
		{"use-regex=true", pattern, "web 404, regex (?i)/api(/|$)(.*) app:80", ""},
		{"rewrite-target=/$2", pattern, "web 404, regex (?i)/api(/|$)(.*) app:80", ""},
		{"backend-protocol=GRPC", "Prefix / app:80", "web app:80 http2", ""},
		{"backend-protocol=HTTPS", "Prefix / app:80", "web 500", "NotExpressible: backend-tls-ca"},
		{
			"use-regex=true", "ImplementationSpecific /a(?!b) app:80",
			"web 404, regex (?i)/a 500", "NotExpressible: /a(?!b)",
		},
		// What would send requests elsewhere must not be passed over.
		{"rewrite-target=/$host", "Prefix / app:80", "web 500", "InvalidAnnotation: its requests fail"},
		{"permanent-redirect=https://$host/a", "Prefix / app:80", "web 500", "InvalidAnnotation: its requests fail"},
		{"upstream-vhost=$service_name", "Prefix / app:80", "web 500", "InvalidAnnotation: its requests fail"},
		{"proxy-read-timeout=10m", "Prefix / app:80", "web app:80", "InvalidAnnotation: proxy-read-timeout is left"},
		{"proxy-body-size=m", "Prefix / app:80", "web app:80", "InvalidAnnotation: proxy-body-size is left out"},
		{"affinity=ip", "Prefix / app:80", "web app:80", "InvalidAnnotation: affinity is left out"},
	} {
		t.Run(c.pairs, func(t *testing.T) {
			expect(t, withNginx(t, rules(rule(web, c.path)), c.pairs), c.generated, c.said)
		})
	}
}

func TestWhatPort80Does(t *testing.T) {
	t.Parallel()
	for annotations, want := range map[string]string{
		nginx():                     "308",
		nginx("ssl-redirect=false"): "app:80",
		nginx("ssl-redirect=false", "force-ssl-redirect=true"): "308",
		nginx("ssl-redirect=flase"):                            "308",
		staff + `, tsunaro.io/redirect-http: "false"`:          "-",
	} {
		got := only(t, slices.Concat(surroundings(t), read(t, ours(annotations, rules(whole(web))))))
		if routes := got.routes(web, plan.ListenerHTTP); routes != want {
			t.Errorf("with %s it has %q, want %q", annotations, routes, want)
		}
	}
}

func TestCookieAffinity(t *testing.T) {
	t.Parallel()
	got := withNginx(t, rules(rule(web, "Prefix /shop app:80")),
		"affinity=cookie", "session-cookie-name=route", "session-cookie-max-age=60", "session-cookie-samesite=lax")
	want := &envelope.Affinity{Cookie: "route", Path: "/shop", MaxAge: envelope.Duration(time.Minute), SameSite: "Lax"}
	if diff := cmp.Diff(want, got.Routing.Backends[0].Affinity); diff != "" {
		t.Error(diff)
	}
}

func TestACanaryTakesItsShareAndWidensNoAccess(t *testing.T) {
	t.Parallel()
	stable := ours(staff, rules(whole(web)))
	for _, c := range []struct{ annotations, path, generated, said string }{
		{nginx("canary=true", "canary-weight=10"), "/", "web app:80*90|next:80*10", ""},
		{nginx("canary=true", "canary-weight=1", "canary-weight-total=1000"), "/", "web app:80*999|next:80*1", ""},
		{nginx("canary=true", "canary-by-header=Try"), "/", "web app:80, Try=always next:80, Try=never app:80", ""},
		{nginx("canary=true", "canary-by-cookie=try"), "/", "web app:80, try=always next:80, try=never app:80", ""},
		{nginx("canary=true", "canary-weight=101"), "/", "web app:80", "InvalidAnnotation: gets no requests"},
		{nginx("canary=true", "canary-weight=10"), "/other", "web app:80", "NotExpressible: no other Ingress"},
		{
			strings.Replace(nginx("canary=true", "canary-weight=10"), "staff", "admins", 1),
			"/", "web app:80", "InvalidAnnotation: must admit whom",
		},
	} {
		canary := named("next", c.annotations, rule(web, "Prefix "+c.path+" next:80"))
		// The canary is the older, so that it would get the host if it were an ordinary Ingress.
		all := translate(slices.Concat(surroundings(t), read(t, canary, stable)))
		expect(t, all[0], c.generated, c.said)
		if sources := all[1].Generated.Spec.AllowFrom; all[1].Generated.Name != "site" || len(all[1].Problems) > 0 ||
			!slices.Equal(all[1].Routing.Routes[0].AllowFrom, []string{"group:staff"}) {
			t.Errorf("the node %s admits %q: %v", all[1].Generated.Name, sources, all[1].Problems)
		}
	}
}

func TestWhichBackendsAreDialledAtTheirClusterIP(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		annotations, spec string
		follows           bool
	}{
		{nginx(), "", true},
		{nginx("service-upstream=true"), "", false},
		{nginx("service-upstream=true"), "clusterIP: None, ", true},
		{nginx(), "sessionAffinity: ClientIP, ", false},
		{nginx(), "type: ExternalName, externalName: a.example, ", false},
	} {
		source := ours(c.annotations, rules(rule(web, "Prefix / db:80")))
		got := only(t, slices.Concat(surroundings(t), read(t, source, service("", c.spec+"ports: [{port: 80}]"))))
		if backend := got.Routing.Backends[0]; (backend.Service != nil) != c.follows {
			t.Errorf("with %s and %s the backend is %+v", c.annotations, c.spec, backend)
		}
	}
}
