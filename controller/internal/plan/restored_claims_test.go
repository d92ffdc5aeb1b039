package plan_test

import (
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

func TestARecordFromABackupKeepsItsClaimsWithoutItsObject(t *testing.T) {
	for reason, wish := range map[string]string{
		"TagConflict":      "tag: tag:ingress-holder",
		"HostnameConflict": "hostname: ingress-holder",
		"DNSNameConflict":  exposes(web("web", "alias: true", "dnsLabel: shop")),
		"Accepted":         "replicas: 2",
	} {
		w := load(t, tailnet(), ingress("a/rival", wish))
		w.Enrollments[ingressRef("b/holder")] = plan.Enrollment{
			Tag: "tag:ingress-holder", Hostname: "ingress-holder", Names: list("shop.ts.example.com"), Restored: true,
		}
		equal(t, "the status", reasons(w.plan()), list(reason))
	}
}

func TestARestoredHolderIsAsOldAsItsKey(t *testing.T) {
	alias := exposes(web("web", "alias: true", "dnsLabel: shop"))
	w := load(t, tailnet(), ingress("a/rival", alias), ingress("b/holder", alias))
	w.record(w.plan())
	w.enroll(ingressRef("a/rival"), "tag:ingress-rival", "ingress-rival")
	equal(t, "before the record is back", reasons(w.plan()), list("Accepted", "DNSNameConflict"))

	w.Enrollments[ingressRef("b/holder")] = plan.Enrollment{
		Tag: "tag:ingress-holder", Hostname: "ingress-holder", Restored: true,
		Since: w.Ingresses[0].CreationTimestamp.Add(-time.Hour),
	}
	equal(t, "with the record", reasons(w.plan()), list("DNSNameConflict", "Accepted"))
}
