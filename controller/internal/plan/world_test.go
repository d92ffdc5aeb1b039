package plan_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
)

const system = "tailnet-system"

// Fields of a Tailnet's spec.
const (
	inApply = `policy: {baseConfigMap: base, mode: Apply, tagOwners: ["group:admins"], routeApprovers: ` +
		`["tag:fabric"], ingressSourceAllowlist: ["group:*", "tag:c?"]}`
	inDryRun = `policy: {baseConfigMap: base, tagOwners: ["group:admins"], routeApprovers: ["tag:fabric"], ` +
		`ingressSourceAllowlist: ["group:*", "tag:c?"]}`
	policyOff = `policy: {}`
	anyTag    = `ingressTagAllowlist: ["tag:*"]`
)

// declarations open every policy of these tests.
const declarations = `"groups": {"group:admins": ["root@"], "group:staff": ["ann@"]},
	"tagOwners": {"tag:fabric": ["group:admins"], "tag:ci": ["group:admins"],
	"tag:depot": ["group:admins"], "tag:db": ["group:admins"]}`

const denyAll = `{` + declarations + `, "grants": []}`

// document writes a manifest. Each field is a line of the spec and replaces an
// earlier one with its key; "status" and "metadata" go where they belong.
func document(kind, id string, fields ...string) string {
	values := map[string]string{}
	for _, field := range fields {
		key, value, _ := strings.Cut(field, ":")
		values[key] = value
	}
	metadata := "name: " + id
	if namespace, name, found := strings.Cut(id, "/"); found {
		metadata = fmt.Sprintf("namespace: %q, name: %q", namespace, name)
	}
	top := ""
	spec := ""
	for key, value := range values {
		switch key {
		case "metadata":
			metadata += "," + value
		case "status":
			top = "status:" + value + "\n"
		default:
			spec += "  " + key + ":" + value + "\n"
		}
	}
	return fmt.Sprintf("apiVersion: tsunaro.io/v1alpha1\nkind: %s\nmetadata: {%s}\n%sspec:\n%s", kind, metadata, top,
		spec)
}

func tailnetNamed(name string, fields ...string) string {
	return document("Tailnet", name, append([]string{
		"server: https://hs.example.com", "apiSecretRef: {name: api}", inApply,
		`ingressTagTemplate: "tag:ingress-{name}"`, `ingressHostnameTemplate: "ingress-{name}"`,
		`trustedNamespaces: ["*"]`,
		"defaults: {tls: {issuerRef: {name: ca, kind: ClusterIssuer}}}",
		`dns: {hostsConfigMap: hosts, ingressNameTemplate: "{name}.{namespace}.ts.example.com", ` +
			`ingressAliasTemplate: "{name}.ts.example.com"}`,
		"reservedNetworks: [{name: cluster, prefixes: [192.0.2.0/24, 'fd00:c::/48']}]",
	}, fields...)...)
}

func tailnet(fields ...string) string { return tailnetNamed("corp", fields...) }

const inCorp = "tailnetRef: {name: corp}"

func ingress(id string, fields ...string) string {
	return document("TailnetIngress", id,
		append([]string{inCorp, `allowFrom: ["group:staff"]`, exposes(l4("db", 5432))}, fields...)...)
}

func exposes(entries ...string) string { return "exposes: [" + strings.Join(entries, ", ") + "]" }

func l4(name string, port int) string {
	return fmt.Sprintf("{name: %s, port: %d, backend: {service: %[1]s, port: %[2]d}}", name, port)
}

// web is an HTTP expose with further fields.
func web(name string, fields ...string) string {
	if !slices.ContainsFunc(fields, func(field string) bool { return strings.HasPrefix(field, "backend:") }) {
		fields = append(fields, "backend: {service: app, port: 8080}")
	}
	return fmt.Sprintf("{name: %s, mode: http, port: 443, %s}", name, strings.Join(fields, ", "))
}

const tlsBackend = "backend: {service: app, port: 8080, tls: {serverName: app.internal, caConfigMapRef: {name: ca, " +
	"key: ca.crt}}}"

func egress(name string, fields ...string) string {
	return document("TailnetEgress", system+"/"+name,
		append([]string{inCorp, "consumerNamespaces: [shop]", targets(target(name, "10.9.0.1"))}, fields...)...)
}

func targets(entries ...string) string { return "targets: [" + strings.Join(entries, ", ") + "]" }

func target(name, address string, aliases ...string) string {
	return fmt.Sprintf("{name: %s, address: %q, port: 5432, aliases: [%s]}", name, address, strings.Join(aliases, ", "))
}

func site(name, prefixes string, fields ...string) string {
	return document("TailnetSite", name,
		append([]string{inCorp, "owner: team-" + name, "prefixes: [" + prefixes + "]"}, fields...)...)
}

func router(name string, fields ...string) string {
	return document("TailnetGateway", name, append([]string{
		inCorp, "suspend: false", "hostname: " + name, "routes: {lan: [10.50.0.0/24]}", "dns: {zone: ts.example.com}",
	}, fields...)...)
}

// holds is a status that records claims won in the Tailnet corp.
func holds(claims string) string { return "status: {tailnet: corp, " + claims + "}" }

// A world is the input of a plan.
type world struct {
	plan.Objects
	plan.Observed
}

// load reads manifests as a cluster would admit them. Earlier ones are older.
func load(t testing.TB, documents ...string) *world {
	t.Helper()
	set, err := manifest.Read([]string{"-"}, strings.NewReader(strings.Join(documents, "---\n")), manifest.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for _, rejection := range set.Rejections {
		t.Fatalf("admission refuses %s", rejection.String())
	}
	w := &world{
		Objects: plan.Objects{
			Settings: plan.Settings{Namespace: system, AgentImage: "agent:1"}, TailnetName: "corp",
			ConfigMaps: map[string]map[string]string{"base": {"policy": denyAll}},
		},
		Observed: plan.Observed{
			Enrollments: map[plan.Ref]plan.Enrollment{},
			Deployments: map[plan.Ref]plan.Deployment{},
			Services:    map[string]plan.Service{},
		},
	}
	for _, object := range set.Objects {
		switch o := object.(type) {
		case *v1alpha1.Tailnet:
			w.Tailnets = append(w.Tailnets, o)
		case *v1alpha1.TailnetIngress:
			w.Ingresses = append(w.Ingresses, o)
		case *v1alpha1.TailnetEgress:
			w.Egresses = append(w.Egresses, o)
		case *v1alpha1.TailnetSite:
			w.Sites = append(w.Sites, o)
		case *v1alpha1.TailnetGateway:
			w.Routers = append(w.Routers, o)
		case *v1alpha1.TailnetGrant:
			w.Grants = append(w.Grants, o)
		case *corev1.ConfigMap:
			w.ConfigMaps[o.Name] = o.Data
		}
	}
	return w
}

func (w *world) plan() *plan.Result {
	return plan.Plan(w.Objects, w.Observed, planned)
}

func (w *world) base(text string) *world {
	w.ConfigMaps["base"] = map[string]string{"policy": text}
	return w
}

// see observes a Headscale with this live policy and these nodes.
func (w *world) see(t testing.TB, live string, nodes ...headscale.Node) *world {
	t.Helper()
	w.Headscale = &plan.Headscale{Policy: parse(t, live), Nodes: nodes}
	return w
}

// synced observes a Headscale that has the render, and these nodes.
func (w *world) synced(nodes ...headscale.Node) *world {
	w.Headscale = &plan.Headscale{Nodes: nodes}
	w.Headscale.Policy = w.plan().Policy.Document
	return w
}

func (w *world) enroll(ref plan.Ref, tag, hostname string, addresses ...string) *world {
	w.Enrollments[ref] = plan.Enrollment{
		Tag:          tag,
		Hostname:     hostname,
		Registration: "first",
		Addresses:    addrs(addresses...),
	}
	return w
}

// record writes the claims of a plan to the statuses, as the reconcilers do.
func (w *world) record(r *plan.Result) {
	parts := map[plan.Ref]*plan.Agent{}
	for _, a := range agents(r) {
		parts[a.Ref] = a
	}
	for _, o := range w.Ingresses {
		a := parts[ingressRef(o.Namespace+"/"+o.Name)]
		o.Status = v1alpha1.TailnetIngressStatus{Tailnet: "corp", Tag: a.Tag, Hostname: a.Hostname, Hosts: a.Names}
	}
	for _, o := range w.Egresses {
		a := parts[egressRef(o.Name)]
		o.Status = v1alpha1.TailnetEgressStatus{Tailnet: "corp", Tag: a.Tag, Hostname: a.Hostname, Aliases: a.Names}
	}
	for _, o := range w.Sites {
		i := slices.IndexFunc(r.Sites, func(s *plan.Site) bool { return s.Ref.Name == o.Name })
		o.Status = v1alpha1.TailnetSiteStatus{Tailnet: "corp", Prefixes: texts.Of(r.Sites[i].Prefixes)}
	}
	for _, o := range w.Routers {
		if rt := r.Routers[slices.IndexFunc(r.Routers, func(rt *plan.Router) bool {
			return rt.Ref.Name == o.Name
		})]; rt.Active && !rt.Withdrawn {
			o.Status = v1alpha1.TailnetGatewayStatus{Tailnet: "corp", Hostname: rt.Hostname, Tags: rt.Tags}
		}
	}
}

func agents(r *plan.Result) []*plan.Agent {
	var all []*plan.Agent
	for _, in := range r.Ingresses {
		all = append(all, &in.Agent)
	}
	for _, eg := range r.Egresses {
		all = append(all, &eg.Agent)
	}
	return all
}

func ingressRef(id string) plan.Ref {
	namespace, name, _ := strings.Cut(id, "/")
	return plan.Ref{Kind: v1alpha1.KindTailnetIngress, Namespace: namespace, Name: name}
}

func egressRef(name string) plan.Ref {
	return plan.Ref{Kind: v1alpha1.KindTailnetEgress, Namespace: system, Name: name}
}

// node is a Headscale node at 100.64.0.<id>. Of its words, tags start with
// "tag:", advertised routes with "+", and approved ones with "=" (or "+=" for both).
func node(id int, name string, words ...string) headscale.Node {
	n := headscale.Node{
		ID:        fmt.Sprint(id),
		Name:      name,
		GivenName: name,
		Addresses: []netip.Addr{netip.AddrFrom4([4]byte{100, 64, byte(id >> 8), byte(id)})},
	}
	for _, word := range words {
		if strings.HasPrefix(word, "tag:") {
			n.Tags = append(n.Tags, word)
			continue
		}
		route := netip.MustParsePrefix(strings.TrimLeft(word, "+="))
		if strings.Contains(word, "+") {
			n.AvailableRoutes = append(n.AvailableRoutes, route)
		}
		if strings.Contains(word, "=") {
			n.ApprovedRoutes = append(n.ApprovedRoutes, route)
		}
	}
	return n
}

func addrs(written ...string) []netip.Addr {
	var all []netip.Addr
	for _, text := range written {
		all = append(all, netip.MustParseAddr(text))
	}
	return all
}

func parse(t testing.TB, text string) *policy.Document {
	t.Helper()
	parsed, err := policy.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

// reasons lists the statuses of all objects but the Tailnet: ingresses,
// egresses, sites and routers, the oldest of each first.
func reasons(r *plan.Result) []string {
	var all []string
	for _, status := range r.Statuses() {
		if status.Kind != v1alpha1.KindTailnet {
			all = append(all, status.Reason)
		}
	}
	return all
}

// condition returns Status/Reason, or "" if the part has no such condition.
func condition(part plan.Part, name string) string {
	if c := meta.FindStatusCondition(part.Conditions, name); c != nil {
		return string(c.Status) + "/" + c.Reason
	}
	return ""
}

func message(part plan.Part, name string) string {
	if c := meta.FindStatusCondition(part.Conditions, name); c != nil {
		return c.Message
	}
	return ""
}

// admits reports whether the render lets a source reach a tag or an address on a TCP port.
func admits(r *plan.Result, source, destination string, port uint16) bool {
	to := policy.Destination{Tags: []string{destination}}
	if addr, err := netip.ParseAddr(destination); err == nil {
		to = policy.Destination{Addrs: []netip.Addr{addr}}
	}
	return r.Policy.Document.Allows(source, to, policy.Port{Proto: "tcp", Number: port})
}

// entries returns the grants and route approvers that objects of one kind add, sorted.
func entries(r *plan.Result, kind string) []string {
	var all []string
	for _, e := range r.Policy.Entries {
		if e.Ref.Kind != kind {
			continue
		}
		for _, grant := range e.Grants {
			all = append(all, fmt.Sprint(grant.Src, " -> ", grant.Dst, " ", grant.IP))
		}
		for prefix, approvers := range e.Routes {
			all = append(all, fmt.Sprint(prefix, " by ", approvers))
		}
	}
	slices.Sort(all)
	return all
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(),
		cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{})); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func mentions(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q does not mention %q", text, part)
		}
	}
}

// withdrawnWhole checks that an agent is left with nothing.
func withdrawnWhole(t testing.TB, r *plan.Result, a *plan.Agent) {
	t.Helper()
	if !a.Withdrawn || a.Workload() != nil || a.Tag != "" || a.Hostname != "" || len(a.Names) > 0 {
		t.Errorf("%s is not withdrawn whole: %+v", a.Ref, a)
	}
	if r.Policy != nil &&
		slices.ContainsFunc(r.Policy.Entries, func(e plan.PolicyEntries) bool { return e.Ref == a.Ref }) {
		t.Errorf("%s is withdrawn, but has policy entries", a.Ref)
	}
	for _, object := range r.Objects() {
		if owner, _ := plan.OwnerOf(object); owner == a.Ref {
			t.Errorf("%s is withdrawn, but has the child %s", a.Ref, object.GetName())
		}
	}
}

func list(values ...string) []string { return values }
