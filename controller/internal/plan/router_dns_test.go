package plan_test

import (
	"fmt"
	"testing"
)

func TestRelativeRecordsReachTheAgentInFull(t *testing.T) {
	w := load(t, tailnet(), router("gw", `dns: {zone: ts.example.com, staticRecords: [{name: "@", address: 10.0.0.1},
		{name: api.eu, address: 10.0.0.2}, {name: www, target: api}, {name: out, target: other.org}]}`))
	e := w.plan().Routers[0].Workload.Envelope
	var records []string
	for _, record := range e.Gateway.DNS.Records {
		records = append(records, record.Name+" "+record.Target)
	}
	equal(t, "records", records, list(
		"ts.example.com ", "api.eu.ts.example.com ", "www.ts.example.com api.ts.example.com",
		"out.ts.example.com other.org"))
	equal(t, "the version, which a running router must read", fmt.Sprint(e.Version), "5")
}

func TestARelativeRecordKeepsAnIngressOffItsFullName(t *testing.T) {
	const dns = "dns: {zone: ts.example.com, staticRecords: [{name: web.shop, address: 10.0.0.1}]}"
	r := load(t, tailnet(), router("gw", dns), ingress("shop/web", exposes(web("a")))).plan()
	equal(t, "the ingress", r.Ingresses[0].Problem.Reason, "DNSNameConflict")
}
