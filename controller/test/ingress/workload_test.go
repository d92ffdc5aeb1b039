package ingress_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/envelope"
)

func TestAnIngressGetsItsChildrenAndItsStatus(t *testing.T) {
	w := parallel(t, "")
	leaf := w.TLSSecret("tls")
	shop := w.serve("shop", ownTLS, `exposes: [
  {name: web, port: 443, mode: http, alias: true, backend: {service: web, port: 80}},
  {name: db, port: 5432, backend: {service: db, namespace: data, port: 5433}}]`)

	status := w.status(shop)
	node := w.node(shop)
	conditions := map[string]string{}
	for _, c := range status.Conditions {
		conditions[c.Type] = string(c.Status) + "/" + c.Reason
	}
	equal(w, "the conditions", conditions, map[string]string{
		"TagKnown":          "True/TagKnown",
		"PolicyGranted":     "True/Granted",
		"AccessEnforced":    "True/Restricted",
		"Registered":        "True/Registered",
		"TLSReady":          "True/Ready",
		"BackendsReachable": "True/Reachable",
		"Ready":             "True/Ready",
		"ControlConnected":  "True/Connected",
	})
	name, alias := w.expand("shop.$W."+fixture.Zone), "shop."+fixture.Zone
	status.Conditions = nil
	equal(w, "the status", status, v1alpha1.TailnetIngressStatus{
		ObservedGeneration: 1,
		ServedGeneration:   1, Tailnet: w.Name, Tag: w.expand("tag:ingress-$W-shop"), Hostname: w.expand("$W-shop"),
		NodeID: node.ID, TailnetIPs: []string{node.Addresses[0].String(), node.Addresses[1].String()},
		DNSName:       name,
		Hosts:         []string{alias, name},
		TLSSecretName: "tls",
		TLSNotAfter:   &metav1.Time{Time: leaf.TLS.Leaf.NotAfter},
		Exposes: []v1alpha1.ExposeStatus{
			{
				Name:       "web",
				ListenPort: 443,
				Backend:    w.expand("web.$W:80"),
				DNSName:    name,
				DNSAliases: []string{alias},
				Reachable:  new(true),
				TLSReady:   new(true),
			},
			{Name: "db", ListenPort: 5432, Backend: "db.data:5433", DNSName: name, Reachable: new(true)},
		},
	})
	equal(w, "the node", []string{node.GivenName, strings.Join(node.Tags, " ")}, []string{status.Hostname, status.Tag})
	w.Until("the hosts file has the names", func() bool {
		hosts := w.ConfigMapEntry("$W-hosts", "hosts")
		return strings.Contains(hosts, name) && strings.Contains(hosts, alias) &&
			strings.Contains(hosts, status.TailnetIPs[0])
	})

	children := w.children(shop)
	uid := read(w, "shop", &v1alpha1.TailnetIngress{}).UID
	equal(w, "the number of children", len(children), len(childKinds))
	for label, child := range children {
		if owner := metav1.GetControllerOf(child); owner == nil || owner.UID != uid {
			t.Errorf("the %s has the owner %v", label, owner)
		}
	}
	equal(w, "the strategy", w.deployment(shop).Spec.Strategy.Type, appsv1.RecreateDeploymentStrategyType)
	equal(w, "a read-only root", w.pod(shop).Spec.Containers[0].SecurityContext.ReadOnlyRootFilesystem, new(true))
	markers := w.markers(shop)
	equal(w, "the markers", []string{markers.ConfigProtocol, markers.TLSSource}, []string{"http-v8", "Secret/tls"})
	rules := read(w, "ingress-shop", &networkingv1.NetworkPolicy{}).Spec.Ingress
	if len(rules) != 2 || *rules[0].Ports[0].Protocol != corev1.ProtocolUDP ||
		rules[1].Ports[0].Port.IntVal != envelope.StatusPort || len(rules[1].From) != 1 {
		t.Errorf("the NetworkPolicy admits %v, want UDP, and the controller to the status port", rules)
	}

	keys := w.Keys()
	if len(keys) != 1 || keys[0].Reusable || keys[0].Ephemeral || !keys[0].Used ||
		!slices.Equal(keys[0].Tags, node.Tags) || w.minted() != 1 {
		t.Errorf("%d keys were minted, and these are live: %+v; want one, single-use and spent", w.minted(), keys)
	}
	record := w.record(shop).Data["record.json"]
	if strings.Contains(record, "hskey-") || !strings.Contains(record, node.MachineKey) {
		t.Errorf("the record should name the node, and hold no key: %s", record)
	}
	w.announced(shop, "Ready")
	if events := w.Events(shop); slices.Contains(events, "Retiring") {
		t.Errorf("a first agent has no predecessor, but the events are %v", events)
	}
	w.started(shop, 1)
}

func TestTheServiceAccountReachesItsOwnStateAlone(t *testing.T) {
	w := parallel(t, "")
	w.Ready(w.declare("a", tcp), w.declare("b", tcp))
	config, err := w.Server.ServiceAccountConfig(w.Name, "ingress-a")
	w.Must(err)
	agent, err := client.New(config, client.Options{Scheme: w.Client.Scheme(), Mapper: w.Client.RESTMapper()})
	w.Must(err)
	secret := func(name string) *corev1.Secret { return &corev1.Secret{ObjectMeta: w.meta(name)} }
	get := func(object client.Object) error {
		return agent.Get(t.Context(), client.ObjectKeyFromObject(object), object)
	}
	state := secret("ingress-a-state")
	w.Eventually("it reads its state", func() error { return get(state) })
	w.Must(agent.Update(t.Context(), state))
	for what, err := range map[string]error{
		"reading another's state": get(secret("ingress-b-state")),
		"reading the TLS Secret":  get(secret("tls")),
		"writing its key":         agent.Update(t.Context(), secret("ingress-a-key")),
		"writing its envelope":    agent.Update(t.Context(), &corev1.ConfigMap{ObjectMeta: w.meta("ingress-a")}),
		"listing Secrets":         agent.List(t.Context(), &corev1.SecretList{}, client.InNamespace(w.Name)),
		"creating a Secret":       agent.Create(t.Context(), secret("more")),
		"deleting its state":      agent.Delete(t.Context(), state),
	} {
		if !apierrors.IsForbidden(err) {
			t.Errorf("%s: %v, want it forbidden", what, err)
		}
	}
}

func TestOverridesReachThePod(t *testing.T) {
	w := parallel(t,
		`proxy: {image: "localhost/default:1", imagePullSecrets: [pull], mtu: 1400, resources: {limits: {memory: 1Gi}},
  nodeSelector: {pool: edge}, tolerations: [{key: edge, operator: Exists}],
  podLabels: {team: net}, podAnnotations: {note: kept}}`)
	plain := w.declare("plain", tcp)
	own := w.declare("own",
		`image: "localhost/own:2", resources: {requests: {cpu: 500m}}, tag: "tag:ingress-$W-mine", hostname: mine, `,
		tcp)
	w.Ready(plain, own)
	for ref, want := range map[plan.Ref]string{
		plain: "localhost/default:1 cpu 0 memory 1Gi",
		own:   "localhost/own:2 cpu 500m memory 0",
	} {
		pod := w.pod(ref)
		c := pod.Spec.Containers[0]
		equal(w, "the container",
			fmt.Sprint(c.Image, " cpu ", c.Resources.Requests.Cpu(), " memory ", c.Resources.Limits.Memory()), want)
		equal(w, "what the Tailnet passes on",
			[]string{
				pod.Spec.ImagePullSecrets[0].Name, pod.Spec.NodeSelector["pool"], pod.Spec.Tolerations[0].Key,
				pod.Labels["team"], pod.Annotations["note"],
			},
			[]string{"pull", "edge", "edge", "net", "kept"})
		equal(w, "the MTU", w.Node.Envelope(ref).Node.MTU, 1400)
	}
	node := w.node(own)
	equal(w, "the node", append(node.Tags, node.GivenName), []string{w.expand("tag:ingress-$W-mine"), "mine"})

	w.Patch(w.Tailnet(), `proxy: {nodeSelector: null}`)
	w.restarted(own, 2)
	equal(w, "the node selector, once dropped", w.pod(own).Spec.NodeSelector, nil)
	equal(w, "the node", w.node(own).ID, node.ID)
}

func TestARefusedPodIsReportedInAdmissionsWords(t *testing.T) {
	w := parallel(t, `proxy: {priorityClassName: $W-high}`)
	db := w.declare("db", tcp)
	w.Says(db, "Ready=False/WorkloadBlocked", "no PriorityClass with name $W-high was found")
	w.Apply(`{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: $W-high}, value: 10}`)
	w.Ready(db)
	equal(w, "the keys minted", w.minted(), 1)
}

func TestAnImageTooOldForTheEnvelopeServesNothing(t *testing.T) {
	w := parallel(t, "")
	image := fixture.ImageReadingUpTo + "7"
	web := w.serve("web", ownTLS, plaintext)
	w.Patch(web, `image: "`+image+`"`)
	w.Says(web, "Ready=False/EnvelopeRejected", image, "spec.image", "version: 8")
	if e := w.Node.Envelope(web); e != nil {
		t.Errorf("an agent still runs %+v", e)
	}
	w.Patch(web, `image: null`)
	w.Ready(web)
	equal(w, "the version", w.Node.Envelope(web).Version, 8)
}

func TestWhatTheAgentSaysOfItsBackendsIsReported(t *testing.T) {
	w := parallel(t, "")
	for probe, want := range map[envelope.Probe]struct {
		ready, backends, reason string
		reachable               *bool
	}{
		envelope.ProbeUnreachable: {"False/Unreachable", "False/Unreachable", "Unreachable", new(false)},
		envelope.ProbeTLSFailed:   {"False/BackendTLSFailed", "False/BackendTLSFailed", "BackendTLSFailed", new(false)},
		envelope.ProbeDisabled:    {"True", "Unknown/NotProbed", "", nil},
	} {
		name := strings.ToLower(string(probe))
		w.Node.EditStatus(w.Ingress(name), func(s *envelope.Status) {
			s.Backends[0].Probe = probe
			s.Backends[0].Message = "its own words"
		})
		ref := w.declare(name, ownTLS, verified)
		w.Condition(ref, "Ready="+want.ready)
		message := w.Condition(ref, "BackendsReachable="+want.backends).Message
		if want.reason != "" && !strings.Contains(message, "its own words") {
			t.Errorf("%s: the message is %q", name, message)
		}
		expose := w.status(ref).Exposes[0]
		equal(w, name+": the reason", expose.Reason, want.reason)
		equal(w, name+": reachable", expose.Reachable, want.reachable)
	}
}

func TestASpecThatCannotBeServedSaysWhy(t *testing.T) {
	w := parallel(t, `{dns: {ingressAliasTemplate: null}, policy: {ingressSourceAllowlist: ["group:*", "tag:ci-*"]}}`)
	cases := map[string]string{
		"PolicyDenied":       spec(`allowFrom: ["tag:fabric"], `, tcp),
		"SourceGroupUnknown": spec(`allowFrom: ["group:nobody"], `, tcp),
		"SourceTagUnknown":   spec(`allowFrom: ["tag:ci-none"], `, tcp),
		"InvalidDNSName": spec(staff, ownTLS,
			`exposes: [{name: web, port: 443, mode: http, alias: true, backend: {service: web, port: 80}}]`),
		"TLSSecretMissing": spec(staff, `tls: {secretName: absent}, `, plaintext),
	}
	for reason, spec := range cases {
		w.Declare(w.Ingress(strings.ToLower(reason)), spec)
	}
	w.serve("good", tcp)
	for reason := range cases {
		w.Condition(w.Ingress(strings.ToLower(reason)), "Ready=False/"+reason)
		w.announced(w.Ingress(strings.ToLower(reason)), reason)
	}
}

func TestUnderAHandKeptPolicyTheKeyWaitsForTheTag(t *testing.T) {
	w := parallel(t, `policy: {mode: DryRun}`)
	w.Must(w.Headscale.SetPolicy(t.Context(), fixture.BasePolicy))
	w.Polls(2)
	db := w.declare("db", tcp)
	w.Says(db, "Ready=False/TagUnknown", "tag:ingress-$W-db", "tagOwners")
	w.Condition(db, "TagKnown=False/TagUnknown")
	equal(w, "the keys minted", w.minted(), 0)

	w.Must(w.Headscale.SetPolicy(t.Context(),
		strings.Replace(fixture.BasePolicy, "tag:fabric", w.expand("tag:ingress-$W-db"), 1)))
	w.Ready(db)
	w.Says(db, "PolicyGranted=False/NoGrant", "group:staff", "5432")
	w.Must(w.Headscale.SetPolicy(t.Context(), "{}"))
	w.Condition(db, "AccessEnforced=True")
	w.Ready(db)
}

func TestANewDefaultImageStopsAtAgentsThatDoNotGetReady(t *testing.T) {
	w := parallel(t, "")
	var all []plan.Ref
	for i := range 5 {
		all = append(all, w.declare(fmt.Sprint("db", i), tcp))
	}
	pinned := w.serve("pinned", `image: "localhost/own:1", `, tcp)
	w.Ready(all...)
	having := func(image string) []plan.Ref {
		return slices.DeleteFunc(slices.Clone(all), func(ref plan.Ref) bool {
			return w.deployment(ref).Spec.Template.Spec.Containers[0].Image != image
		})
	}
	w.Patch(w.Tailnet(), `proxy: {image: "`+fixture.ImageBroken+`"}`)
	w.Until("the rollout has begun", func() bool { return len(having(fixture.ImageBroken)) > 0 })
	w.Says(having(fixture.ImageBroken)[0], "Ready=False/Starting", "the agent is not ready")
	w.look(all...)
	spared := having(fixture.AgentImage)
	if len(spared) < 2 {
		t.Errorf("a broken image spared only %v", spared)
	}
	for _, ref := range spared {
		w.Ready(ref)
		w.started(ref, 1)
	}

	w.Patch(w.Tailnet(), `proxy: {image: "localhost/fixed:1"}`)
	w.Until("all have the fixed image", func() bool { return len(having("localhost/fixed:1")) == len(all) })
	w.Ready(all...)
	w.started(pinned, 1)
	equal(w, "the keys minted", w.minted(), len(all)+1)
}
