package plan_test

import (
	"testing"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

const (
	builtInCA    = `defaults: {}`
	onlyMagicDNS = `dns: {magicDNSDomain: magic.test, domains: [{name: example.com, namespaces: [shop]}]}`
)

func namesOf(certificates []plan.Certificate) (signed []string) {
	for _, c := range certificates {
		if c.BuiltIn && !c.Unconfirmed {
			signed = append(signed, c.Names...)
		}
	}
	return signed
}

// joined gives the ingress shop/web the node 1, with this hostname.
func (w *world) joined(hostname string) *world {
	w.Enrollments[ingressRef("shop/web")] = plan.Enrollment{
		Tag: "tag:ingress-web", Hostname: hostname, Registration: "first", NodeID: "1",
	}
	return w
}

func TestAMagicDNSNameIsNotContendedFor(t *testing.T) {
	t.Parallel()
	const name = "ingress-db.magic.test"
	w := load(t, tailnet("dns: {}"), egress("pods", targets(target("db", "10.9.0.1", name))), ingress("shop/db"))
	w.record(w.plan())
	w.Tailnets[0].Spec.DNS.MagicDNSDomain = "magic.test"
	r := w.plan()
	equal(t, "the problems", []plan.Problem{r.Ingresses[0].Problem, r.Egresses[0].Problem}, make([]plan.Problem, 2))
}

func TestASiteHasTheMagicDNSNameBesideAPort(t *testing.T) {
	t.Parallel()
	w := load(t, tailnet(builtInCA, onlyMagicDNS),
		ingress("shop/web", exposes(l4("db", 5432), web("web", "hosts: [example.com]"))))
	in := w.joined("ingress-web").synced(node(1, "ingress-web", "tag:ingress-web")).plan().Ingresses[0]
	equal(t, "what is signed", namesOf(in.Certificates), list("example.com", "ingress-web.magic.test"))
}

func TestAnIngressWithAMistakeKeepsTheLeavesOfJustItsOwnNames(t *testing.T) {
	t.Parallel()
	w := load(t, tailnet(builtInCA, onlyMagicDNS), ingress("shop/web", "hostname: laptop",
		exposes(web("web", "dnsLabel: untemplated")),
		holds("tag: 'tag:ingress-web', hostname: wiki, nodeId: '1', "+
			"hosts: [example.com, example.org, laptop.magic.test, wiki.magic.test]")))
	in := w.joined("wiki").synced(node(1, "wiki", "tag:ingress-web"), node(2, "laptop")).plan().Ingresses[0]
	equal(t, "the problem", in.Problem.Reason, v1alpha1.ReasonHostnameConflict)
	equal(t, "its names", in.Names, list("example.com", "example.org", "wiki.magic.test"))
	equal(t, "what is signed", namesOf(in.KeptLeaves), list("example.com", "wiki.magic.test"))

	w.Headscale.Nodes[0].GivenName = "payroll"
	equal(t, "what is signed after a rename", namesOf(w.plan().Ingresses[0].KeptLeaves), list("example.com"))
}

func TestTheRemedyForATakenMagicDNSNameNamesItsNode(t *testing.T) {
	t.Parallel()
	w := load(t, tailnet(builtInCA, onlyMagicDNS), ingress("shop/web", exposes(web("web"))))
	w.joined("ingress-web").synced(node(1, "ingress-web-1", "tag:ingress-web"), node(7, "ingress-web"))
	mentions(t, w.plan().Ingresses[0].LostHost.Message, "the node with the id 7", "rename -i 1 ingress-web")
}
