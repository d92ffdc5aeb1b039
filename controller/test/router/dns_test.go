package router_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// alias gives the World's egress the aliases a1 to an.
func (s *scenario) alias(n int) {
	s.T.Helper()
	var aliases []string
	for i := range n {
		aliases = append(aliases, fmt.Sprintf("a%d.example.com", i+1))
	}
	s.Declare(s.Egress("out"),
		`{consumerNamespaces: [a], targets: [{name: $W-db, address: 10.50.0.5, port: 1, aliases: `+
			jsonOf(s.T, aliases)+`}]}`)
}

func aliasesIn(data *corev1.ConfigMap) int { return strings.Count(data.Data[plan.KeyLocalHosts], "\n") }

func (s *scenario) hasAliases(n int) {
	s.T.Helper()
	s.Until(fmt.Sprint("the DNS data has ", n, " aliases"), func() bool {
		return aliasesIn(child[corev1.ConfigMap](s, "-coredns")) == n
	})
}

func TestNamesReachTheAgentWithoutARestart(t *testing.T) {
	t.Parallel()
	s := newScenario(t, fixture.WorldOptions{Spec: `{dns: {hostsConfigMap: null}}`})
	s.start()
	s.becomeReady()
	s.TLSSecret("tls")
	web := s.Declare(s.Ingress("web"), `{allowFrom: ["group:staff"], tls: {secretName: tls}, `+
		`exposes: [{name: web, port: 443, mode: http, backend: {service: web, port: 80}}]}`)
	s.alias(1)
	s.Ready(web)
	s.hasAliases(1)
	s.Until("the ingress has its name", func() bool {
		return strings.HasSuffix(s.ConfigMapEntry("$W-gw-coredns", plan.KeyHosts), " web."+s.Name+"."+fixture.Zone+"\n")
	})
	if hosts := s.ConfigMapEntry("$W-gw-coredns", plan.KeyHosts); strings.Count(hosts, "\n") != 1 {
		t.Errorf("peers get more than the ingress's name:\n%s", hosts)
	}
	// The stand-in kubelet projects files only when the Pod is stamped. A new
	// generation makes sure that the condition is about these.
	s.Patch(s.gw, `{deletionPolicy: Delete}`)
	s.Condition(s.gw, "DNSReady=True")
	s.Delete(web)
	s.Until("the name has gone", func() bool { return s.ConfigMapEntry("$W-gw-coredns", plan.KeyHosts) == "" })
	equal(t, "Pods", len(s.Node.Starts(s.gw)), 1)
}

func TestDNSDataThatWasTamperedWithIsNotOverwritten(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ patch, says string }{
		"no serial": {`{"metadata":{"annotations":{"tsunaro.io/dns-serial":null}}}`, "tsunaro.io/dns-serial"},
		"no hash":   {`{"metadata":{"annotations":{"tsunaro.io/dns-hash":null}}}`, "tsunaro.io/dns-hash"},
		"edited":    {`{"data":{"hosts":"10.50.0.9 nas.ts.example.com\n"}}`, "edited by hand"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := running(t)
			data := child[corev1.ConfigMap](s, "-coredns")
			s.merge(data, c.patch)
			s.alias(1)
			s.Until("the alias is planned", func() bool { return s.ConfigMapEntry("$W-hosts", "hosts") != "" })
			s.Patch(s.gw, `{routes: {lan: [10.50.0.0/23]}}`)
			s.routes("[10.50.0.0/23]")
			s.Says(s.gw, "DNSReady=False/DNSUpdateBlocked", c.says, "deletionPolicy: Delete")
			s.Condition(s.gw, "Ready=False/DNSUpdateBlocked")
			equal(t, "version", child[corev1.ConfigMap](s, "-coredns").ResourceVersion, data.ResourceVersion)

			s.tearDown()
			s.declare()
			s.start()
			s.becomeReady()
			s.hasAliases(1)
		})
	}
}

func TestTwoRacingZoneWritersLoseNoUpdate(t *testing.T) {
	s := newScenario(t, fixture.WorldOptions{Headscale: tailnet.Options{Policy: "{}"}, Spec: `{policy: null}`})
	s.start()
	s.Condition(s.gw, "DNSReady=True")
	s.alias(1)
	s.hasAliases(1)
	first := child[corev1.ConfigMap](s, "-coredns")
	history, err := s.Client.Watch(t.Context(), &corev1.ConfigMapList{}, client.InNamespace(ns),
		client.MatchingFields{"metadata.name": first.Name},
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: first.ResourceVersion}})
	s.Must(err)
	defer history.Stop()
	rival := s.StartRival(t, first.Name, "tailnetegresses")
	// Its next reconciliation begins only when the one before has ended.
	reconciles := func(n int64) {
		target := rival.Reads() + n
		s.Until("the rival has reconciled", func() bool {
			s.annotate("example.com/poke", fmt.Sprint(pokes.Add(1)))
			return rival.Reads() >= target
		})
	}
	reconciles(1)
	s.Polls(3)
	for n := 2; n <= 5; n++ {
		s.alias(n)
		s.hasAliases(n)
	}
	// From here on the rival sees each new version of the data, and plans from old names.
	catchUp := rival.Lag()
	defer catchUp()
	for n := 6; n <= 7; n++ {
		s.alias(n)
		s.hasAliases(n)
		reconciles(3)
	}
	catchUp()
	s.alias(8)
	s.hasAliases(8)

	for was := first; aliasesIn(was) < 8; {
		is := (<-history.ResultChan()).Object.(*corev1.ConfigMap)
		serial, err := strconv.Atoi(was.Annotations[plan.AnnotationDNSSerial])
		s.Must(err)
		if is.Annotations[plan.AnnotationDNSSerial] != strconv.Itoa(serial+1) || aliasesIn(is) != aliasesIn(was)+1 {
			t.Fatalf("serial %d with %d aliases was followed by serial %s with %d",
				serial, aliasesIn(was), is.Annotations[plan.AnnotationDNSSerial], aliasesIn(is))
		}
		was = is
	}
}

func TestAnEditBetweenReadAndWriteIsNotOverwritten(t *testing.T) {
	t.Parallel()
	s := running(t)
	data := child[corev1.ConfigMap](s, "-coredns")
	data.Data[plan.KeyHosts] = "10.50.0.9 nas.ts.example.com\n"
	defer s.Intercept(func(write fixture.Write) fixture.Fate {
		if strings.HasSuffix(write.Path, "/"+data.Name) {
			if err := s.Client.Update(t.Context(), data.DeepCopy()); err != nil {
				t.Errorf("the controller wrote again: %v", err)
			}
		}
		return fixture.Pass
	})()
	s.alias(1)
	s.Says(s.gw, "DNSReady=False/DNSUpdateBlocked", "edited by hand")
	equal(t, "data", child[corev1.ConfigMap](s, "-coredns").Data, data.Data)
}
