package translator_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/controller/internal/translator"
)

const (
	wikiNode = "wiki.magic.example"
	docsNode = "docs.magic.example"
)

// inMagicDNS is the Tailnet with that domain in place of its templates, and what else an Ingress needs.
func inMagicDNS(domain string) string {
	const templates = `ingressNameTemplate: "{name}.{namespace}.ts.example", ingressAliasTemplate: "{name}.ts.example"`
	return strings.Replace(tailnet("corp"), templates, "magicDNSDomain: "+domain, 1) + ourClass + backends
}

func hasHostname(t *testing.T, when string, got outcome, want string) {
	t.Helper()
	if hostname := got.Generated.Spec.Hostname; hostname != want {
		t.Errorf("%s, the hostname is %q, want %q", when, hostname, want)
	}
	got.Generated.Status.Hostname = want
}

func TestAMistakeInTheMagicDNSDomainCostsNoHostname(t *testing.T) {
	t.Parallel()
	site := named("site", staff, whole(wikiNode), whole("own.example"))
	got := only(t, read(t, inMagicDNS("magic.example"), site))
	hasHostname(t, "at first", got, "wiki")
	for _, domain := range []string{"magik.example", "null", "magic.example"} {
		got = after(t, got, inMagicDNS(domain), site)
		hasHostname(t, "with the domain "+domain, got, "wiki")
	}
}

func TestARuleWithoutAHostCostsNoMagicDNSName(t *testing.T) {
	t.Parallel()
	world := inMagicDNS("magic.example")
	both := named("site", staff, whole(wikiNode), whole(""))
	got := only(t, read(t, world, both))
	hasHostname(t, "with both rules", got, "wiki")
	expect(t, got, "wiki.magic app:80", "NotExpressible: "+wikiNode+" has rules of its own")

	sibling := named("sibling", staff, rule(wikiNode, "Prefix /a app:80"))
	objects := append(read(t, world, named("site", staff, whole("")), sibling), got.Generated)
	got.Generated = translator.Translate(objects, translator.Options{}).Nodes[0].Wanted
	hasHostname(t, "while another Ingress has the name", got, "wiki")
}

func TestANodeWithOtherHostsIsRenamedOnlyFromAHostnameThatItDidNotGet(t *testing.T) {
	t.Parallel()
	world := inMagicDNS("magic.example")
	before := only(t, read(t, world, named("site", staff, whole(wikiNode), whole("own.example"))))
	edited := named("site", staff, whole(docsNode), whole("own.example"))
	hasHostname(t, "after a conflict", after(t, before, world, edited), "docs")

	before.Generated.Status.Hostname = "wiki"
	got := after(t, before, world, edited)
	hasHostname(t, "while it serves", got, "wiki")
	if !slices.Contains(got.Generated.Spec.Exposes[0].Hosts, "own.example") {
		t.Errorf("the hosts are %q", got.Generated.Spec.Exposes[0].Hosts)
	}
}
