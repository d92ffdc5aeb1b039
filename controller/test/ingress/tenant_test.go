package ingress_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/controller/test/chart"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// A tenant has a second namespace in a world, and the rights of its admin there. It is $N in a manifest.
type tenant struct {
	world
	namespace string
	client    client.Client
}

// noAgent leaves an ingress's key unused, for the tenant to use.
const noAgent = `image: "` + fixture.ImageReadingUpTo + `0", `

func (w world) tenant() tenant {
	w.T.Helper()
	n := tenant{world: w, namespace: "n" + w.Name}
	const binding = "---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, " +
		"metadata: {name: %[2]s, namespace: $N}," +
		" roleRef: {apiGroup: rbac.authorization.k8s.io, kind: %[1]s, name: %[2]s}, " +
		"subjects: [{kind: ServiceAccount, name: tenant, namespace: $N}]}\n"
	w.Apply(n.expand(`
apiVersion: v1
kind: Namespace
metadata: {name: $N}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: admin, namespace: $N}
rules: [{apiGroups: ["", apps, networking.k8s.io], resources: [secrets, configmaps, services, deployments, ingresses],
  verbs: ["*"]}]
` + fmt.Sprintf(binding, "Role", "admin") +
		fmt.Sprintf(binding, "ClusterRole", chart.Release+"-ingress-edit")))
	config, err := w.Server.ServiceAccountConfig(n.namespace, "tenant")
	w.Must(err)
	n.client, err = client.New(config, client.Options{Scheme: w.Client.Scheme(), Mapper: w.Client.RESTMapper()})
	w.Must(err)
	own := client.InNamespace(n.namespace)
	w.Eventually("the tenant has its rights", func() error {
		return errors.Join(n.client.List(w.T.Context(), &corev1.SecretList{}, own),
			n.client.List(w.T.Context(), &v1alpha1.TailnetIngressList{}, own))
	})
	w.T.Cleanup(func() {
		for _, kind := range []client.Object{&networkingv1.Ingress{}, &v1alpha1.TailnetIngress{}} {
			_ = w.Client.DeleteAllOf(context.Background(), kind, own)
		}
	})
	return n
}

func (n tenant) expand(text string) string {
	return strings.ReplaceAll(n.world.expand(text), "$N", n.namespace)
}

func (n tenant) try(manifest string) error {
	n.T.Helper()
	objects, err := chart.Decode([]byte(n.expand(manifest)))
	n.Must(err)
	return n.client.Apply(n.T.Context(), client.ApplyConfigurationFromUnstructured(objects[0]),
		client.FieldOwner("tenant"), client.ForceOwnership)
}

func (n tenant) ref(name string) plan.Ref {
	return plan.Ref{Kind: v1alpha1.KindTailnetIngress, Namespace: n.namespace, Name: name}
}

func (n tenant) object(ref plan.Ref) *v1alpha1.TailnetIngress {
	return &v1alpha1.TailnetIngress{ObjectMeta: metav1.ObjectMeta{Namespace: n.namespace, Name: ref.Name}}
}

func (n tenant) setFinalizers(ref plan.Ref, list string) {
	n.T.Helper()
	patch := client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"finalizers": `+list+`}}`))
	n.Must(client.IgnoreNotFound(n.client.Patch(n.T.Context(), n.object(ref), patch)))
}

func tenantIngress(name, spec, rest string) string {
	return fmt.Sprintf(`{apiVersion: tsunaro.io/v1alpha1, kind: TailnetIngress, `+
		`metadata: {name: %s, namespace: $N}, spec: {tailnetRef: {name: $W}, %s}, %s}`, name, spec, rest)
}

func (n tenant) declare(name string, parts ...string) plan.Ref {
	n.T.Helper()
	n.Must(n.try(tenantIngress(name, staff+strings.Join(parts, ""), "")))
	return n.ref(name)
}

// key waits for the pre-auth key of one of the tenant's ingresses, and copies it.
func (n tenant) key(ref plan.Ref) (key string) {
	n.T.Helper()
	n.Until(ref.Name+" has a key", func() bool {
		secret := &corev1.Secret{}
		name := client.ObjectKey{Namespace: n.namespace, Name: ref.WorkloadName() + "-key"}
		_ = n.client.Get(n.T.Context(), name, secret)
		for _, value := range secret.Data {
			key = string(value)
		}
		return key != ""
	})
	return key
}

func (n tenant) register(key, hostname string, routes ...netip.Prefix) (*tailnet.Device, error) {
	return n.Headscale.Register(n.T.Context(), tailnet.DeviceOptions{
		AuthKey:  key,
		Hostname: n.expand(hostname),
		Routes:   routes,
	})
}

func TestATenantGetsNothingOfAnothers(t *testing.T) {
	w := parallel(t, `ingressTagAllowlist: ["tag:*"]`)
	n := w.tenant()
	web := w.serve("web", ownTLS,
		`exposes: [{name: web, port: 443, mode: http, alias: true, backend: {service: web, port: 80}}]`)
	site := w.Site("lab")
	w.Declare(site, `{owner: netops, prefixes: [10.20.0.0/24]}`)
	w.Apply(ingressClass)
	theirs := w.node(web)
	record := w.record(web)

	const claim = `status: {tailnet: $W, tag: "tag:ingress-$W-web", hostname: $W-web, hosts: [web.ts.example.com]}`
	n.Must(n.try(tenantIngress("tag", staff+`tag: "tag:ingress-$W-web", `+tcp, claim)))
	n.Must(n.try(`{apiVersion: networking.k8s.io/v1, kind: Ingress,
  metadata: {name: plain, namespace: $N, annotations: {` + allowStaff + `}}, spec: {ingressClassName: $W,
  defaultBackend: {service: {name: a, port: {number: 1}}}, tls: [{secretName: tls}],
  rules: [{host: web.ts.example.com}, {host: ` + ownHost + `}]}}`))
	n.Must(n.client.Create(t.Context(), &corev1.ConfigMap{
		Data:       record.Data,
		ObjectMeta: metav1.ObjectMeta{Namespace: n.namespace, Name: record.Name, Labels: record.Labels},
	}))
	for ref, reason := range map[plan.Ref]string{
		n.ref("tag"):   "TagConflict",
		n.ref("plain"): "DNSNameConflict",
		n.declare("hostname", `hostname: $W-web, `, tcp): "HostnameConflict",
		n.declare("router", `tag: "tag:fabric", `, tcp):  "TagDenied",
		n.declare("secret", ownTLS, plaintext):           "TLSSecretMissing",
	} {
		w.Condition(ref, "Ready=False/"+reason)
	}

	// Its own node says that it has the other's name, and the site's route.
	device, err := n.register(n.key(n.declare("own", noAgent, tcp)), "$W-web", netip.MustParsePrefix("10.20.0.0/24"))
	w.Must(err)
	w.Condition(site, "UnmanagedOverlap=True")
	w.look(web)
	w.Condition(site, "Ready=False/NotAdvertised")
	for _, node := range w.Nodes() {
		equal(w, "the routes approved for "+node.Name, node.ApprovedRoutes, nil)
	}
	hosts := w.ConfigMapEntry("$W-hosts", "hosts")
	if strings.Contains(hosts, device.IPv4.String()+" web.") ||
		!strings.Contains(hosts, theirs.Addresses[0].String()+" web.ts.example.com\n") {
		t.Errorf("the hosts are\n%s", hosts)
	}
	for _, key := range w.Keys() {
		if !strings.HasPrefix(key.Tags[0], "tag:ingress-"+n.namespace) && key.ID != theirs.KeyID {
			t.Errorf("a key was minted for %s", key.Tags)
		}
	}
	w.Ready(web)
	w.started(web, 1)
	equal(w, "the holder's name in MagicDNS", w.node(web).GivenName, theirs.GivenName)

	secret := func(namespace, name string) error {
		return n.client.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, &corev1.Secret{})
	}
	own := n.object(n.ref("tag"))
	for what, err := range map[string]error{
		"reading another's key":   secret(w.Name, "ingress-web-key"),
		"reading another's state": secret(w.Name, "ingress-web-state"),
		"reading the API key":     secret(fixture.Namespace, w.Name+"-bootstrap"),
		"writing a claim": n.client.Status().Patch(t.Context(), own,
			client.RawPatch(types.MergePatchType, []byte(`{"status": {"tag": "tag:a"}}`))),
		"writing a grant": n.try(`{apiVersion: tsunaro.io/v1alpha1, kind: TailnetGrant, metadata: {name: $N}}`),
		"writing a site":  n.try(`{apiVersion: tsunaro.io/v1alpha1, kind: TailnetSite, metadata: {name: $N}}`),
		"writing an egress": n.try(
			`{apiVersion: tsunaro.io/v1alpha1, kind: TailnetEgress, metadata: {name: a, namespace: $N}}`),
	} {
		if !apierrors.IsForbidden(err) {
			t.Errorf("%s: %v", what, err)
		}
	}
}

func TestACopiedKeyOrNodeEndsWithItsTag(t *testing.T) {
	w := parallel(t, "")
	n := w.tenant()
	moved := n.declare("moved", noAgent, tcp)
	unused := n.declare("unused", noAgent, tcp)
	held := n.declare("held", noAgent, tcp)
	dropped := n.declare("dropped", noAgent, tcp)
	keys := map[plan.Ref]string{unused: n.key(unused)}
	for _, ref := range []plan.Ref{moved, held, dropped} {
		// A node outside the cluster is what a copy of the state comes to, too.
		keys[ref] = n.key(ref)
		_, err := n.register(keys[ref], "copy-"+ref.Name)
		w.Must(err)
	}
	if _, err := n.register(keys[moved], "second"); err == nil {
		t.Error("one key gave two nodes")
	}

	n.declare(moved.Name, `tag: "tag:ingress-$N-elsewhere", `, noAgent, tcp)
	n.setFinalizers(held, `["tsunaro.io/cleanup", "example.com/for-ever"]`)
	for _, ref := range []plan.Ref{unused, held, dropped} {
		w.Must(n.client.Delete(t.Context(), n.object(ref)))
	}
	n.setFinalizers(dropped, "null")
	w.Until("only the key of the new tag is left", func() bool {
		return len(w.Nodes()) == 0 && !slices.ContainsFunc(w.Keys(), func(key headscale.PreAuthKey) bool {
			return !strings.HasSuffix(key.Tags[0], "-elsewhere")
		})
	})
	for ref, key := range keys {
		if _, err := n.register(key, "late"); err == nil {
			t.Errorf("the key of %s still works", ref.Name)
		}
	}
	n.setFinalizers(held, "null")
}

func TestATenantNeitherWidensThePolicyNorWritesItsSyntax(t *testing.T) {
	w := parallel(t, "")
	n := w.tenant()
	w.Apply(ingressClass)
	const breakOut, newRecord = `"group:a\"],\"dst\":[\"*\"]},{\"src\":[\"*"`, `"a\n192.0.2.1 bank"`
	for field, spec := range map[string]string{
		"allowFrom": `allowFrom: [` + breakOut + `], ` + tcp,
		"tag":       staff + `tag: "tag:ingress-$N-a\":[\"*\"],\"x", ` + tcp,
		"hostname":  staff + `hostname: ` + newRecord + `, ` + tcp,
		"dnsLabel": staff + `exposes: [{name: a, port: 443, mode: http, dnsLabel: ` + newRecord +
			`, backend: {service: a, port: 1}}]`,
		"name": staff + `exposes: [{name: ` + breakOut +
			`, port: 443, mode: http, allowFrom: ["group:staff"], backend: {service: a, port: 1}}]`,
	} {
		err := n.try(tenantIngress("text", spec, ""))
		if !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), "."+field) {
			t.Errorf("text as %s: %v", field, err)
		}
	}
	w.Node.EditStatus(n.ref("own"), func(s *envelope.Status) { s.Node.Name = "a\n192.0.2.1 bank" })
	own := n.declare("own", tcp)
	w.Ready(own)
	before := w.LivePolicy()

	const everyone = `"*", "autogroup:member", "autogroup:danger-all", "tag:fabric", "100.64.0.0/10", "admin@"`
	n.Must(n.try(tenantIngress("own", `allowFrom: ["group:staff", `+everyone+`], `+tcp, "")))
	for name, sources := range map[string]string{"wide": `"*"`, "text": breakOut} {
		n.Must(n.try(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: ` + name +
			`, namespace: $N, annotations: {tsunaro.io/allow-from: ` + sources +
			`}}, spec: {ingressClassName: $W, tls: [{secretName: tls}], ` +
			`defaultBackend: {service: {name: a, port: {number: 1}}}}}`))
	}
	w.Condition(own, "Ready=False/PolicyDenied")
	w.Condition(n.ref("wide"), "Ready=False/PolicyDenied")
	w.toldIn(n.namespace, "Ingress", "InvalidAnnotation", "must be a policy source")
	w.look()
	equal(w, "the changes to the policy", policy.Diff(before, w.LivePolicy()), nil)
	_, names, _ := strings.Cut(w.ConfigMapEntry("$W-hosts", "hosts"), " ")
	equal(w, "the names in the zone", names, n.expand("own.$N."+fixture.Zone+"\n"))
}

func TestNoKeyIsInALogAnEventOrAStatus(t *testing.T) {
	w := parallel(t, "")
	n := w.tenant()
	leaf := w.TLSSecret("tls")
	web := w.serve("web", ownTLS, plaintext)
	spare := n.key(n.declare("spare", noAgent, tcp))
	working := &corev1.Secret{}
	w.Get(fixture.Namespace, "tailnet-"+w.Name+"-working-key", working)
	keys := []string{spare, w.Headscale.APIKey, string(working.Data["apiKey"])}

	// Whoever knows a key repeats it: Headscale in an error, an agent in its status, a user in the wrong place.
	lift := w.Headscale.Inject(tailnet.Fault{
		Method: http.MethodPost,
		Path:   keysPath,
		Status: http.StatusInternalServerError,
		Body:   fmt.Sprintf(`{"code": 2, "message": "echo %s"}`, strings.Join(keys, " ")),
	})
	w.Says(w.declare("refused", tcp), "Ready=False/ApiUnreachable", "echo")
	lift()
	w.Node.EditStatus(web, func(s *envelope.Status) {
		s.Ready = false
		s.NotReady = "echo " + spare
	})
	w.Says(web, "Ready=False", "echo")
	w.loadBalancer(allowStaff + ", tsunaro.io/proxy-protocol: " + spare)
	w.told("Service", "InvalidAnnotation", "proxy-protocol")
	w.SetSecret(w.Name, "swapped", map[string]string{
		corev1.TLSCertKey:       string(leaf.KeyPEM),
		corev1.TLSPrivateKeyKey: string(leaf.CertPEM),
	})
	w.Condition(w.declare("swapped", `tls: {secretName: swapped}, `, plaintext), "Ready=False/TLSSecretInvalid")
	w.announced(w.Ingress("swapped"), "TLSSecretInvalid")

	places := map[string]string{"the log": w.Log(), "the policy": w.LivePolicy().Text()}
	for _, list := range []client.ObjectList{
		&eventsv1.EventList{}, &v1alpha1.TailnetList{}, &v1alpha1.TailnetIngressList{}, &corev1.ConfigMapList{},
		&corev1.PodList{},
	} {
		w.Must(w.Client.List(t.Context(), list))
		text, err := json.Marshal(list)
		w.Must(err)
		places[fmt.Sprintf("%T", list)] = string(text)
	}
	for _, key := range read(w, "ingress-web-key", &corev1.Secret{}).Data {
		keys = append(keys, string(key))
	}
	for i, key := range append(keys, strings.Split(string(leaf.KeyPEM), "\n")[1]) {
		for place, text := range places {
			// The start of a key is its public id.
			if strings.Contains(text, key[len(key)/2:][:16]) {
				t.Errorf("%s has key number %d", place, i)
			}
		}
	}
}
