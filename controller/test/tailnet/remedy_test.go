package tailnet_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/test/tailnet"
)

var remedy = regexp.MustCompile(`in (acls|grants): (\{.*\})`)

func TestThePrintedRulesCanBePastedIntoThatHeadscale(t *testing.T) {
	t.Parallel()
	const names = `"groups": {"group:staff": ["demo@"]}, ` +
		`"tagOwners": {"tag:ingress-$W-web": ["admin@"], "tag:out": ["admin@"], "tag:db": ["admin@"]}`
	for name, dialect := range map[string]tailnet.Dialect{"default": "", "0.28": tailnet.V028} {
		t.Run(name, func(t *testing.T) {
			w := start(t, options{Spec: policyOff, Headscale: tailnet.Options{Dialect: dialect}})
			set := func(block string, rules ...string) {
				text := fmt.Sprintf(`{%s, %q: [%s]}`, w.expand(names), block, strings.Join(rules, ", "))
				w.Must(w.Headscale.SetPolicy(t.Context(), text))
			}
			set("acls")
			db := w.device("db", "tag:db")
			web := w.Declare(w.Ingress("web"), `{allowFrom: ["group:staff"], exposes: [
			  {name: a, port: 5432, backend: {service: db, port: 5432}},
			  {name: b, port: 5433, backend: {service: db, port: 5432}},
			  {name: c, port: 53, protocol: UDP, backend: {service: db, port: 53}}]}`)
			out := w.Declare(w.Egress("out"), fmt.Sprintf(`{tag: "tag:out", consumerNamespaces: [default],
			  targets: [{name: $W-db, address: %q, port: 80}]}`, db.IPv6))

			forWeb := remedy.FindStringSubmatch(w.Condition(web, "PolicyGranted=False/NoGrant").Message)
			forOut := remedy.FindStringSubmatch(w.Condition(out, "RoutesGranted=False/NoGrant").Message)
			if forWeb == nil || forOut == nil || forWeb[1] != forOut[1] {
				t.Fatalf("the remedies are %q and %q", forWeb, forOut)
			}
			set(forWeb[1], forWeb[2], forOut[2])
			w.Condition(web, "PolicyGranted=True")
			w.Condition(out, "RoutesGranted=True")
		})
	}
}
