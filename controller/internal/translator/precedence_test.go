package translator_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// takerOf returns who may use the route that takes a request, and its status if it has one.
func takerOf(t *testing.T, e envelope.Envelope, host, path string) string {
	t.Helper()
	for _, route := range e.Routes {
		takes := route.Hosts[0] == host && route.Listeners[0] == plan.ListenerHTTPS
		switch match := route.Match; match.PathType {
		case envelope.PathExact:
			takes = takes && path == match.Path
		case envelope.PathRegex:
			pattern, err := match.PathRegexp()
			takes = takes && err == nil && pattern.MatchString(path)
		default:
			takes = takes && strings.HasPrefix(path+"/", strings.TrimSuffix(match.Path, "/")+"/")
		}
		if takes {
			text := fmt.Sprint(route.Access.Allow, route.Access.RestrictedTo, " ", route.Status)
			return strings.TrimSuffix(text, " 0")
		}
	}
	return "none"
}

func manyPaths(count, length int) (paths []string) {
	for i := range count {
		paths = append(paths, fmt.Sprintf("Prefix /%d/%s app:80", i, strings.Repeat("a", length)))
	}
	return paths
}

func TestNoRequestOfARestrictedIngressFallsToAPublicOne(t *testing.T) {
	t.Parallel()
	const regex = `, nginx.ingress.kubernetes.io/use-regex: "true"`
	public := named("site", staff, whole(web))
	ops := rule(web, "Prefix /ops app:80")
	var hosts []string
	for i := range 100 {
		hosts = append(hosts, whole(fmt.Sprintf("h%d.own.example", i)))
	}
	for name, c := range map[string]struct{ public, restricted, path, want string }{
		"a longer pattern": {
			named("site", staff+regex, rule(web, "Prefix /(.*) app:80")), named("admin", admins, ops),
			"/ops/a", "[group:admins] []",
		},
		"a restricted pattern": {
			named("site", staff, whole(web), rule(web, "Prefix /api app:80")),
			named("admin", admins+regex, rule(web, "Prefix /.*/secret app:80")),
			"/api/secret", "[group:admins] []",
		},
		"a malformed canary": {
			public, named("admin", admins+`, nginx.ingress.kubernetes.io/canary: "no"`, ops),
			"/ops", "[group:admins] [] 500",
		},
		"a forgotten use-regex": {
			named("site", staff, whole(web), rule(web, "Prefix /api/v1 app:80")),
			named("admin", admins, rule(web, "Prefix /api/v[0-9]+/admin app:80")),
			"/api/v1/admin", "[group:admins] [] 500",
		},
		"a plus": {
			public, named("admin", admins, rule(web, "Prefix /ops/.+ app:80")), "/ops/a", "[group:admins] [] 500",
		},
		"too many paths": {
			public, named("admin", admins, rule(web, manyPaths(257, 1)...)), "/1/a", "[group:admins] [] 500",
		},
		"too many hosts": {public, named("admin", admins, append(hosts, ops)...), "/ops", "[] [] 403"},
		"no room": {
			named("site", staff, rule(web, append(manyPaths(255, 1000), "Prefix / app:80")...)),
			named("admin", admins, ops),
			"/ops", "[group:admins] [] 503",
		},
	} {
		_, planned := planOf(slices.Concat(surroundings(t), read(t, c.public, c.restricted)))
		if got := takerOf(t, envelopeOf(t, planned, "shop", "site"), web, c.path); got != c.want {
			t.Errorf("with %s, %s has %q, want %q", name, c.path, got, c.want)
		}
	}
}

func TestAListForOneNameOfALabelHoldsForTheOther(t *testing.T) {
	t.Parallel()
	for _, listed := range []string{"web", web, "web.ts.example"} {
		source := named("site", staff+", tsunaro.io/allow-from."+listed+": group:admins", whole("web.ts.example"))
		_, planned := planOf(slices.Concat(surroundings(t), read(t, source)))
		for _, host := range []string{web, "web.ts.example"} {
			got := takerOf(t, envelopeOf(t, planned, "shop", "site"), host, "/")
			if got != "[group:staff] [group:admins]" {
				t.Errorf("with a list for %s, %s has %q", listed, host, got)
			}
		}
	}
}

func TestAWildcardDoesNotServeTheHostOfARefusedIngress(t *testing.T) {
	t.Parallel()
	_, planned := planOf(slices.Concat(surroundings(t), read(t,
		named("site", staff, whole("*.own.example")),
		named("admin", admins+", nginx.ingress.kubernetes.io/auth-url: a", whole("admin.own.example")))))
	if got := envelopeOf(t, planned, "shop", "site").ExcludedHosts; !slices.Equal(got, []string{"admin.own.example"}) {
		t.Errorf("it leaves out %q", got)
	}
}

func TestAGuestTakesAndBreaksNothingOfTheOwners(t *testing.T) {
	t.Parallel()
	const host, regex = "www.all.example", `, nginx.ingress.kubernetes.io/use-regex: "true"`
	owner := named("shop/site", staff, rule(host, "Prefix / app:80", "Prefix /admin app:80"))
	for name, guest := range map[string]string{
		"an exact path":     named("bank/guest", admins, rule(host, "Exact /admin app:80")),
		"a path below":      named("bank/guest", admins, rule(host, "Prefix /admin/a app:80")),
		"a wide pattern":    named("bank/guest", admins+regex, rule(host, "Prefix /(.*){1} app:80")),
		"an alternative":    named("bank/guest", admins+regex, rule(host, "Prefix /blog|/.* app:80")),
		"a mistaken path":   named("bank/guest", admins, rule(host, "Prefix /(shop|cart) app:80")),
		"a very long path":  named("bank/guest", admins, rule(host, "Prefix /"+strings.Repeat("a", 2040)+" app:80")),
		"paths with one id": named("bank/guest", admins+regex, rule(host, "Prefix /b app:80", "Prefix /b#http app:80")),
		"too many paths":    named("bank/guest", admins, rule(host, manyPaths(257, 1)...)),
	} {
		translated, planned := planOf(slices.Concat(surroundings(t), read(t, owner, guest)))
		for _, path := range []string{"/", "/shop", "/admin", "/admin/a"} {
			if got := takerOf(t, envelopeOf(t, planned, "shop", "site"), host, path); got != "[group:staff] []" {
				t.Errorf("with %s, %s has %q", name, path, got)
			}
		}
		if status := translated.Sources[0].StatusIn(planned); !status.Accepted {
			t.Errorf("with %s, the owner is told %+v", name, status)
		}
	}
}

func TestAGrantOpensOnlyTheMostGeneralPathAndGrowsNoRoute(t *testing.T) {
	t.Parallel()
	var sources []string
	for i := range 16 {
		sources = append(sources, fmt.Sprintf("tag:contractor-%d", i))
	}
	objects := slices.Concat(surroundings(t), read(t,
		named("site", admins, rule(web, "Prefix /ops app:80")),
		named("public", staff+", nginx.ingress.kubernetes.io/rewrite-target: /$1", rule(web, "Prefix /(.*) app:80"))))
	_, planned := planOf(objects)
	if len(planned) != 1 {
		t.Fatalf("there are %d nodes", len(planned))
	}
	for _, route := range translate(objects)[0].Routing.Routes {
		if route.Exclusive != (route.Source.Name == "site") {
			t.Errorf("the route %s is exclusive: %t", route.ID, route.Exclusive)
		}
	}
	access := plan.Access{Routes: map[string]plan.RouteAccess{}}
	e := envelopeOf(t, planned, "shop", "site")
	for _, in := range planned {
		for id, route := range in.Access.Routes {
			route.Allow = sources
			access.Routes[id] = route
		}
	}
	guarded := access.Guard(e)
	if len(guarded.Callers) != 1 || !slices.Equal(guarded.Callers[0].Includes, sources) ||
		!slices.Equal(guarded.Routes[0].Access.Allow, []string{guarded.Callers[0].Name}) {
		t.Errorf("the callers are %+v, and a route has %+v", guarded.Callers, guarded.Routes[0].Access)
	}
}
