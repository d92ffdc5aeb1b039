package tailnet_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/cli/inquiry"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
)

const (
	wikiHost    = "wiki.$W." + zone
	consoleHost = "console.$W." + zone

	failed = "exit status 1"
)

// command runs a line of `kubectl tailmoor` for the world's Tailnet. It returns the output, with single spaces, and
// the error's text.
func (w world) command(line string) (output, failure string) {
	w.T.Helper()
	args := strings.Split(w.expand(line), " ")
	first := 1
	if args[0] == "__complete" {
		first++
	}
	output, _, err := w.plugin("", slices.Insert(args, first, "--tailnet", w.Name)...)
	if err != nil {
		failure = err.Error()
	}
	return strings.Join(strings.Fields(output), " "), failure
}

func (w world) tryPlugin(line, wantFailure string, want ...string) error {
	w.T.Helper()
	output, failure := w.command(line)
	lacks := func(text string) bool { return !strings.Contains(output, w.expand(text)) }
	if (failure == "") != (wantFailure == "") || !strings.Contains(failure, w.expand(wantFailure)) ||
		slices.ContainsFunc(want, lacks) {
		return fmt.Errorf("%s: want the error %q and %q, got %q and:\n%s", line, wantFailure, want, failure, output)
	}
	return nil
}

// says runs a command once, and comesToSay until it has that outcome.
func (w world) says(line, failure string, want ...string) {
	w.T.Helper()
	w.Must(w.tryPlugin(line, failure, want...))
}

func (w world) comesToSay(line, failure string, want ...string) {
	w.T.Helper()
	w.Eventually("the command has its answer", func() error { return w.tryPlugin(line, failure, want...) })
}

// publishWiki makes a host for staff and one for admins, a backend for both, and devices for demo@ and guest@.
func (w world) publishWiki() plan.Ref {
	w.T.Helper()
	w.laptop("demo@")
	w.laptop(guest)
	w.Apply(`
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: $W}, spec: {clusterIP: None, ports: [{port: 80}]}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, endpoints: [{addresses: [10.244.0.9]}],
 metadata: {name: web, namespace: $W, labels: {kubernetes.io/service-name: web}}}`)
	wiki := w.Declare(w.Ingress("wiki"), `{allowFrom: ["group:staff"], exposes: [
		{name: web, mode: http, port: 443, backend: {service: web, port: 80}},
		{name: console, mode: http, port: 443, dnsLabel: console, allowFrom: ["group:admins"],
		 backend: {service: web, port: 80}}]}`)
	w.Ready(wiki)
	w.comesToSay("why guest "+wikiHost, failed, "guest@ has laptop")
	return wiki
}

func (w world) grants() []v1alpha1.TailnetGrant {
	var all v1alpha1.TailnetGrantList
	w.Must(w.Client.List(w.T.Context(), &all))
	return slices.DeleteFunc(all.Items, func(g v1alpha1.TailnetGrant) bool { return g.Spec.TailnetRef.Name != w.Name })
}

func TestAGrantFromTheCommandLineOpensOneHostUntilItIsRevoked(t *testing.T) {
	w := start(t, options{})
	w.publishWiki()
	w.says("why demo "+wikiHost, "", "Yes, as far as can be seen: demo@ can use https://"+wikiHost+"/.",
		"DNS unknown the name is in the ConfigMap $W-hosts", "list ok group:staff, by TailnetIngress/$W/wiki")
	w.says("why demo "+consoleHost, failed, "The first missing link: list.", "which has group:admins")
	w.says("why guest "+consoleHost, failed, "The first missing link: policy.", "grant guest@ "+consoleHost)
	w.says("why nobody "+wikiHost, failed, "The first missing link: user.")
	w.says("why demo wiki.example.org", failed, "The first missing link: DNS.", "perhaps you mean "+wikiHost)
	w.says("who-can "+consoleHost, "", "Nobody gets in")

	w.says("grant guest "+consoleHost+" --for 1h --dry-run", "", "kind: TailnetGrant", "namespace: $W")
	equal(w, "grants after a dry run", 0, len(w.grants()))
	w.says("grant guest "+consoleHost+" --for 1h", "", "Link: https://"+consoleHost+"/", "Ends: 20", "in 1h0m0s")
	output, _ := w.command("grant guest@ " + consoleHost + " --for 2d -o json")
	var made struct {
		Grant     string
		ExpiresAt time.Time
		InForce   bool
	}
	w.Must(json.Unmarshal([]byte(output), &made))
	if left := time.Until(made.ExpiresAt); !made.InForce || left < 47*time.Hour || left > 49*time.Hour {
		t.Errorf("a second grant gives %s", output)
	}
	equal(w, "grants after a second", 1, len(w.grants()))

	end := inquiry.Timestamp(made.ExpiresAt)
	w.says("who-can "+consoleHost, "", "WHO AS ADMITTED BY UNTIL guest@ guest@ TailnetGrant/"+made.Grant+" "+end)
	w.says("who-can "+wikiHost+" -o json", "",
		`"admitted": [ { "who": "demo@", "source": "group:staff", "by": "TailnetIngress/$W/wiki" } ]`)
	w.says("why guest "+consoleHost+" -o json", "", `"allowed": true`, `"until": "`+end)
	w.says("why guest "+wikiHost, failed, "The first missing link: list.")
	w.says("list", "", consoleHost+" TailnetIngress/$W/wiki yes group:admins (if in group:staff), guest@ (until "+end,
		wikiHost+" TailnetIngress/$W/wiki yes group:staff")
	w.says("list -n other -o json", "", `"hosts": []`)

	w.says("__complete why g", "", "guest@ :4")
	w.says("__complete grant guest c", "", consoleHost+" :4")
	w.says("__complete revoke guest ", "", consoleHost+" :4")

	w.says("revoke guest "+wikiHost, failed, "No TailnetGrant names both")
	w.says("revoke guest "+consoleHost, "", "The TailnetGrant "+made.Grant+" is deleted.")
	w.says("who-can "+consoleHost, "", "Nobody gets in")
}

func TestRevokeTakesNothingElseAndSaysWhatIsLeft(t *testing.T) {
	w := start(t, options{})
	w.publishWiki()
	declare := func(name, sources, hosts string) plan.Ref {
		return w.Declare(w.Grant(name), `{sources: [`+sources+`], target: {hosts: [`+hosts+`]}}`)
	}
	both := wikiHost + ", " + consoleHost
	w.Ready(declare("people", "demo@, guest@", wikiHost), declare("hosts", "demo@", both))
	w.comesToSay("who-can "+wikiHost, "", "TailnetGrant/$W-hosts", "TailnetGrant/$W-people")
	w.says("revoke demo "+wikiHost, "", "$W-hosts no longer opens", "$W-people no longer opens",
		"They still get in: WHO AS ADMITTED BY UNTIL demo@ group:staff TailnetIngress/$W/wiki no end")
	w.says("who-can "+wikiHost, "", "guest@ guest@ TailnetGrant/$W-people")
	w.says("who-can "+consoleHost, "", "demo@ demo@ TailnetGrant/$W-hosts")

	w.Ready(declare("all", "demo@, guest@", both))
	w.says("revoke demo "+wikiHost, failed, "$W-all stays", "edit it")
}

func TestGrantAndRevokeKeepToThePortThatTheyAreGiven(t *testing.T) {
	w := start(t, options{})
	w.laptop(guest)
	w.Ready(w.Declare(w.Ingress("wiki"), `{allowFrom: ["group:staff"], exposes: [
		{name: web, mode: http, port: 443, backend: {service: web, port: 80}},
		{name: db, port: 5432, backend: {service: db, port: 5432}},
		{name: udp, port: 5432, protocol: UDP, backend: {service: db, port: 5432}}]}`))
	w.comesToSay("why guest "+wikiHost, failed, "guest@ has laptop")
	w.says("grant guest "+wikiHost+":22 --for 1h", "has no route on port 22")
	w.says("grant guest udp://"+wikiHost+":5432 --for 1h", "would open the TCP port")
	w.says("grant guest udp://"+wikiHost+" --for 1h", "needs a port")
	equal(w, "grants after those mistakes", 0, len(w.grants()))

	w.says("grant guest "+wikiHost+" --for 1h --description audit", "")
	w.says("grant guest "+wikiHost+" --for 2h", "")
	equal(w, "the description after a new end", "audit", w.grants()[0].Spec.Description)
	w.says("grant guest "+wikiHost+":5432 --for 1h", "")
	w.says("revoke guest "+wikiHost+"/admin", "every path")
	w.says("revoke guest "+wikiHost+":5432", "", "is deleted")
	equal(w, "grants once the database's is revoked", 1, len(w.grants()))

	w.says("grant guest "+wikiHost+":5432 --for 1h", "")
	w.says("revoke guest https://"+wikiHost+"/", "", "is deleted")
	equal(w, "grants once the link is revoked", 1, len(w.grants()))
	w.says("who-can "+wikiHost, "", "tcp:5432")
	w.says("revoke guest "+wikiHost, "", "is deleted")
}

func TestRevokeLeavesTheRecordsOfExpiredGrants(t *testing.T) {
	w := start(t, options{})
	w.publishWiki()
	for name, spec := range map[string]string{
		"one":  `sources: [guest@], target: {hosts: [` + wikiHost + `]}`,
		"many": `sources: [guest@, demo@], target: {hosts: [` + wikiHost + `, ` + consoleHost + `]}`,
	} {
		w.Condition(w.Declare(w.Grant(name), `{`+spec+`, expiresAt: "2020-01-01T00:00:00Z"}`), "Ready=False/Expired")
	}
	w.says("grant guest "+wikiHost+" --for 1h", "")
	w.says("revoke guest "+wikiHost, "", "is deleted")
	equal(w, "the grants that are left", 2, len(w.grants()))
}

func TestAGrantKeepsToTheNamespaceThatHadItsHost(t *testing.T) {
	w := start(t, options{})
	w.laptop(guest)
	const spec = `{allowFrom: ["group:staff"],
		exposes: [{name: web, mode: http, port: 443, alias: true, backend: {service: web, port: 80}}]}`
	first := w.Declare(w.Ingress("wiki"), spec)
	grant := w.Declare(w.Grant("guest"), `{sources: [guest@], target: {hosts: [wiki.`+zone+`]}}`)
	w.Condition(grant, "Ready=True/Granted")
	w.Delete(first)
	w.Condition(grant, "Ready=False/TargetUnknown")

	w.Declare(plan.Ref{Kind: first.Kind, Namespace: fixture.Namespace, Name: "wiki"}, spec)
	w.Says(grant, "Ready=False/HolderChanged", "set spec.target.namespace to "+fixture.Namespace)
	w.comesToSay("why guest wiki."+zone, failed, "The TailnetGrant $W-guest is not ready (HolderChanged)")
	w.Patch(grant, `{target: {namespace: `+fixture.Namespace+`}}`)
	w.Condition(grant, "Ready=True/Granted")
}

func TestTheCommandsSayWhatTheyCannotSeeOrDo(t *testing.T) {
	w := start(t, options{Spec: policyOff})
	w.Must(w.Headscale.SetPolicy(t.Context(), `{"groups": {"group:staff": ["demo@"]}}`))
	w.publishWiki()
	w.says("grant guest "+consoleHost+" --for 1h", "")
	w.says("why guest "+consoleHost, "", "policy ok the policy allows everything")

	w.Must(w.Headscale.SetPolicy(t.Context(), fixture.BasePolicy))
	rule := `{"src": ["guest@"], "dst": ["tag:ingress-$W-wiki"], "ip": ["tcp:443"]}`
	w.comesToSay("why guest "+consoleHost, failed, "The first missing link: policy.", rule)
	w.says("who-can "+consoleHost, "", "Nobody gets in", "no rule of the policy lets them connect: WHO", "guest@")
	w.says("grant guest "+wikiHost+" --for 1h", failed, "is made for guest@", "is not in force", rule)

	w.Must(w.Headscale.Stop())
	w.comesToSay("who-can "+wikiHost, "", "The controller has not read Headscale since")

	w.Apply(`
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: tenant, namespace: $W},
 rules: [{apiGroups: [tsunaro.io, ""], resources: [tailnetingresses, configmaps], verbs: [get, list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: tenant, namespace: $W},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenant}, subjects: [{kind: User, name: $W}]}`)
	w.comesToSay("list --as $W -n $W", "", wikiHost, "only the ingresses that run in the namespace $W")
	w.Apply(`
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $W},
 rules: [{apiGroups: [tsunaro.io], resources: [tailnets, tailnetingresses], verbs: [list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $W},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $W}, subjects: [{kind: User, name: $W}]}`)
	w.comesToSay("why demo "+wikiHost+" --as $W", "you may not read the ConfigMap "+fixture.Namespace)
	for _, grant := range w.grants() {
		w.Must(client.IgnoreNotFound(w.Client.Delete(t.Context(), &grant)))
	}
}

func TestWhyFollowsTheWayToTheBackend(t *testing.T) {
	w := start(t, options{})
	w.laptop("demo@")
	w.tcp("crashing", `allowFrom: ["group:staff"], image: `+fixture.ImageBroken)
	w.Ready(w.publish("db"))
	w.comesToSay("why demo crashing.$W."+zone, failed, "agent missing")
	w.comesToSay("why demo db.$W."+zone, failed,
		"can't use tcp://db.$W."+zone+":5432. The first missing link: backend.",
		"There is no Service $W/db.")
	w.says("why demo db.$W."+zone+":22", failed, "has no route for that")
	w.says("list", "", "TailnetIngress/$W/crashing no (Starting)")
}
