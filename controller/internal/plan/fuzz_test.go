package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/dnsserver"
)

func FuzzAdmittedTemplatesGiveNamesThatCanBeServed(f *testing.F) {
	f.Add("{name}.{namespace}.ts.example.com", "tag:{namespace}-{name}", "i-{name}", "shop", "web", "www")
	f.Add("a{name}{name}.x.y", "tag:{name}", "{name}{namespace}", "0", "1", strings.Repeat("l", 31))
	f.Add("{name}.x.y", "tag:t{name}", "{name}", "a", "b", "c\n10.0.0.1 bank.example")
	f.Fuzz(func(t *testing.T, nameTemplate, tagTemplate, hostTemplate, namespace, name, label string) {
		documents := []string{
			tailnet(fmt.Sprintf("dns: {hostsConfigMap: hosts, ingressNameTemplate: %q}", nameTemplate),
				fmt.Sprintf("ingressTagTemplate: %q", tagTemplate), fmt.Sprintf("ingressHostnameTemplate: %q",
					hostTemplate)),
			ingress(namespace+"/"+name, exposes(web("a"), web("b", fmt.Sprintf("dnsLabel: %q", label)))),
		}
		set, err := manifest.Read([]string{"-"}, strings.NewReader(strings.Join(documents, "---\n")),
			manifest.Options{})
		if err != nil || len(set.Rejections) > 0 || namespace == "" {
			return
		}
		w := load(t, documents...)
		in := w.plan().Ingresses[0]
		if in.Withdrawn {
			if in.Problem.Message == "" {
				t.Fatal("the ingress is withdrawn without a word")
			}
			return
		}
		if strings.ContainsAny(in.Tag+in.Hostname, "{}*") || len(validation.IsDNS1123Label(in.Hostname)) > 0 {
			t.Fatalf("the tag is %q, and the hostname %q", in.Tag, in.Hostname)
		}
		result := w.enroll(in.Ref, in.Tag, in.Hostname, "100.64.0.1").synced().plan()
		in = result.Ingresses[0]
		if in.Problem.Exists() || in.Workload() == nil || !result.Policy.Document.DeclaresTag(in.Tag) {
			t.Fatalf("the names are accepted, and then: %+v", in.Problem)
		}
		file := result.Hosts.String()
		hosts, err := dnsserver.ParseHosts([]byte(file), 0)
		if err != nil || hosts.Skipped() != "" || len(strings.Fields(file)) != 2*len(in.Names) {
			t.Fatalf("%v in the hosts of %q:\n%s", err, in.Names, file)
		}
		if slices.ContainsFunc(in.Names, func(name string) bool {
			return !strings.HasSuffix(name, "."+plan.Zone(nameTemplate))
		}) {
			t.Fatalf("%q leave the zone %s", in.Names, plan.Zone(nameTemplate))
		}
	})
}
