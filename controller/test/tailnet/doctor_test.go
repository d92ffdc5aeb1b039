package tailnet_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/tailmoor/tailmoor/controller"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

type examined struct {
	plan.Ref
	Problem *struct{ Link, Reason, Message, Fix string }
}

// A diagnosis is a link and a reason, such as "tag/TagDenied", and a text from the fix. It is empty for a sound object.
type diagnosis struct{ cause, fix string }

func (w world) doctor(as *rest.Config, o controller.DoctorOptions) (output string, broken bool) {
	w.T.Helper()
	var out bytes.Buffer
	o.Tailnet = w.Name
	broken, err := controller.Doctor(w.T.Context(), as, &out, o)
	w.Must(err)
	return out.String(), broken
}

// diagnosed waits until the doctor says that of the objects, and finds no other one broken.
func (w world) diagnosed(want map[plan.Ref]diagnosis) {
	w.T.Helper()
	w.Eventually("the doctor has found the causes", func() error {
		output, broken := w.doctor(w.Server.Config(), controller.DoctorOptions{JSON: true})
		var report struct {
			Broken   int
			Sources  []examined
			Tailnets []struct {
				examined
				Objects []examined
			}
		}
		w.Must(json.Unmarshal([]byte(output), &report))
		found := 0
		first := report.Tailnets[0]
		for _, o := range slices.Concat(first.Objects, report.Sources, []examined{first.examined}) {
			if o.Problem == nil {
				continue
			}
			found++
			d := want[o.Ref]
			if d.cause != o.Problem.Link+"/"+o.Problem.Reason || !strings.Contains(o.Problem.Fix, w.expand(d.fix)) ||
				o.Problem.Message == "" {
				return fmt.Errorf("%s has %+v, want %+v", o.Ref, *o.Problem, d)
			}
		}
		if found != len(want) || report.Broken != found || broken != (found > 0) {
			return fmt.Errorf("want %d broken objects; broken is %t in %s", len(want), broken, output)
		}
		return nil
	})
}

func (w world) https(name, members string) plan.Ref {
	w.T.Helper()
	return w.Declare(w.Ingress(name),
		`{allowFrom: ["group:staff"], `+
			`exposes: [{name: web, mode: http, port: 443, backend: {service: web, port: 80}}], `+members+`}`)
}

func (w world) tcp(name, members string) plan.Ref {
	w.T.Helper()
	return w.Declare(w.Ingress(name),
		`{exposes: [{name: db, port: 5432, backend: {service: db, port: 5432}}], `+members+`}`)
}

func TestTheDoctorFindsWhatIsWrongWithEachObject(t *testing.T) {
	w := startSound(t, options{Spec: `{reservedNetworks: [{name: pods, prefixes: [10.244.0.0/16]}]}`})
	w.TLSSecret("tls")
	w.TLSSecret("other", "other.example.com")
	w.Ready(w.https("sound", `tls: {secretName: tls}`))
	w.Apply(`
{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: $W},
 spec: {controller: tsunaro.io/ingress, parameters: {apiGroup: tsunaro.io, kind: Tailnet, name: $W}}}
---
{apiVersion: networking.k8s.io/v1, kind: Ingress,
 metadata: {name: plain, namespace: $W, annotations: {tsunaro.io/allow-from: "group:staff"}},
 spec: {ingressClassName: $W, tls: [{secretName: tls}], defaultBackend: {service: {name: web, port: {number: 80}}},
  rules: [{host: plain.$W.` + zone + `}, {host: www.example.org}]}}`)
	const staff = `allowFrom: ["group:staff"], `
	want := map[plan.Ref]diagnosis{}
	expect := func(cause, fix string, ref plan.Ref) { want[ref] = diagnosis{cause, fix} }
	expect("DNS/HostOutsideTemplates", "the host that the message suggests",
		plan.Ref{Kind: "Ingress", Namespace: w.Name, Name: "plain"})
	expect("tag/TagDenied", "ingressTagAllowlist", w.tcp("router", staff+`tag: "tag:fabric"`))
	expect("tag/TagConflict", "another tag", w.tcp("twin", staff+`tag: "tag:ingress-$W-sound"`))
	expect("node/HostnameConflict", "spec.hostname", w.tcp("namesake", staff+`hostname: $W-sound`))
	expect("policy/PolicyDenied", "ingressSourceAllowlist", w.tcp("open", `allowFrom: ["alice@"]`))
	expect("policy/SourceGroupUnknown", "Declare the group", w.tcp("typo", `allowFrom: ["group:stuff"]`))
	expect("Pod/Starting", "log", w.tcp("crashing", staff+`image: `+fixture.ImageBroken))
	expect("certificate/TLSSecretMissing", "kubectl create secret tls", w.https("absent", `tls: {secretName: absent}`))
	expect("certificate/TLSCertificateMismatch", "says it lacks", w.https("mismatch", `tls: {secretName: other}`))
	expect("certificate/CertManagerMissing", "Install cert-manager",
		w.https("issued", `tls: {issuerRef: {name: internal}}`))
	expect("DNS/DNSNameConflict", "dnsLabel",
		w.Declare(w.Ingress("squatter"), `{`+staff+`tls: {secretName: tls},
			exposes: [{name: web, mode: http, port: 443, dnsLabel: sound, backend: {service: web, port: 80}}]}`))
	expect("Pod/EnvelopeRejected", "too old",
		w.Declare(w.Ingress("old"), `{`+staff+`tls: {secretName: tls}, image: "`+fixture.ImageReadingUpTo+`1",
			exposes: [{name: web, mode: http, port: 443, timeouts: {request: 1s}, backend: {service: web, port: 80}}]}`,
		))
	expect("route/NotAdvertised", "router", w.Declare(w.Egress("out"),
		`{consumerNamespaces: [$W], targets: [{name: $W-db, address: 10.30.0.5, port: 5432}]}`))
	expect("route/NotAdvertised", "exactly that prefix",
		w.Declare(w.Site("silent"), `{owner: netops, prefixes: [10.20.0.0/24]}`))
	expect("route/RouteConflict", "Correct the prefix",
		w.Declare(w.Site("mistyped"), `{owner: netops, prefixes: [10.244.3.0/24]}`))
	expect("policy/TargetUnknown", "status.tag",
		w.Declare(w.Grant("stray"), `{sources: ["group:staff"], target: {tag: "tag:nobody"}, ports: [22]}`))
	expect("spec/Suspended", "spec.suspend",
		w.Declare(w.Router("idle"), `{hostname: router, routes: {lan: [10.40.0.0/24]}, dns: {zone: `+zone+`}}`))
	w.diagnosed(want)
}

func TestTheDoctorFollowsAnIngressToItsTailnetsTrouble(t *testing.T) {
	w := startSound(t, options{Spec: `{apiSecretRef: {name: $W-later}}`})
	db := w.publish("db")
	w.diagnosed(map[plan.Ref]diagnosis{
		w.Tailnet(): {"key/NoAPIKey", "headscale apikeys create"},
		db:          {"key/NoAPIKey", "Mend the Tailnet $W first"},
	})

	w.Patch(w.Tailnet(),
		`{apiSecretRef: {name: $W-bootstrap}, policy: {baseConfigMap: $W-absent, renderedConfigMap: $W-other}}`)
	w.diagnosed(map[plan.Ref]diagnosis{
		w.Tailnet(): {"policy/BaseMissing", "baseConfigMap"},
		db:          {"policy/TagUnknown", "Mend the Tailnet $W first"},
	})

	w.SetConfigMap(fixture.Namespace, w.Name+"-absent", plan.KeyPolicy, fixture.BasePolicy)
	w.diagnosed(nil)

	w.Must(w.Headscale.Stop())
	w.has("ApiReachable=False")
	next := w.publish("next")
	w.diagnosed(map[plan.Ref]diagnosis{
		w.Tailnet(): {"API/ApiUnreachable", "Check that Headscale runs"},
		next:        {"API/ApiUnreachable", "Mend the Tailnet $W first"},
	})
}

func TestTheDoctorSaysThatFileModeCannotBeWritten(t *testing.T) {
	w := startSound(t, options{Headscale: tailnet.Options{FileMode: true}})
	w.diagnosed(map[plan.Ref]diagnosis{w.Tailnet(): {"policy/PolicyModeFile", "policy.mode: database"}})
}

func TestTheDoctorLooksAtABackendsServiceAndShowsATenantItsOwn(t *testing.T) {
	w := startSound(t, options{})
	db := w.Ingress("db")
	w.Node.EditStatus(db, func(s *envelope.Status) {
		s.Backends[0].Probe = envelope.ProbeUnreachable
		s.Backends[0].Message = "refused\x1b[2J\nNothing is broken."
	})
	w.publish("db")
	w.diagnosed(map[plan.Ref]diagnosis{db: {"backend/Unreachable", "There is no Service $W/db"}})
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.Name, Name: "db"},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 3306}}},
	}
	w.Must(w.Client.Create(t.Context(), service))
	w.diagnosed(map[plan.Ref]diagnosis{db: {"backend/Unreachable", "has no port 5432"}})
	service.Spec.Ports[0].Port = 5432
	w.Must(w.Client.Update(t.Context(), service))
	w.diagnosed(map[plan.Ref]diagnosis{db: {"backend/Unreachable", "leads to no Pod"}})

	w.Apply(`
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: tenant, namespace: $W},
 rules: [{apiGroups: [tsunaro.io], resources: [tailnetingresses], verbs: [list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: tenant, namespace: $W},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenant},
 subjects: [{kind: ServiceAccount, name: tenant, namespace: $W}]}`)
	tenant, err := w.Server.ServiceAccountConfig(w.Name, "tenant")
	w.Must(err)
	var output bytes.Buffer
	// The Service's port changes the envelope, so the agent is starting for a moment.
	w.Eventually("the tenant sees their own", func() error {
		output.Reset()
		_, err := controller.Doctor(t.Context(), tenant, &output, controller.DoctorOptions{HomeNamespace: w.Name})
		return errors.Join(err, w.hasAll(output.String(),
			"Tailnet $W: not seen\n└── TailnetIngress $W/db: BROKEN", "Broken at backend (Unreachable)",
			"Fix: Check that the backend listens",
			"only those in the namespace $W", "You may not list these kinds: Tailnet, ", "\nBroken: 1.\n"))
	})
	if strings.Contains(output.String(), "\x1b") || strings.Contains(output.String(), "\nNothing is broken") {
		t.Errorf("an agent's words reach the terminal as they are:\n%q", &output)
	}

	// The Service is not to blame if another replica reaches it.
	w.Patch(db, "replicas: 2")
	w.diagnosed(map[plan.Ref]diagnosis{db: {"backend/Unreachable", "Another replica reaches it"}})
	w.Eventually("the replicas are told apart", func() error {
		text, _ := w.doctor(w.Server.Config(), controller.DoctorOptions{})
		return w.hasAll(text,
			", 1/2 replicas ready)\n", "(Unreachable): the replica $W-db: ", "; not ready: $W-db (Unreachable)\n")
	})
}

func (w world) hasAll(output string, wanted ...string) error {
	for _, want := range wanted {
		if !strings.Contains(output, w.expand(want)) {
			return fmt.Errorf("the output lacks %q:\n%s", w.expand(want), output)
		}
	}
	return nil
}
