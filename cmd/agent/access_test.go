package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/envelope"
)

const guardedEnvelope = `version: 8
node: {server: "https://headscale.example.test", hostname: web, state: {dir: state}}
tls: {certFile: tls.crt, keyFile: tls.key}
callers:
  - {name: staff, anyUser: true}
  - {name: admins, users: [1]}
  - {name: auditor, users: [9], until: 2020-03-01T18:00:00+01:00}
targets:
  - {name: db, mode: tcp, port: 5432, backend: {address: "db:5432"}, access: {allow: [auditor]}}
  - {name: ssh, mode: tcp, port: 22, backend: {address: "db:22"}, access: {allow: [admins, auditor]}}
  - name: web
    mode: http
    port: 443
    backend: {address: "web:80"}
    restricted: true
    access: {allow: [staff], restrictedTo: [admins]}
`

func TestCheckSaysWhomEachTargetAdmits(t *testing.T) {
	config := filepath.Join(t.TempDir(), "agent.yaml")
	write(t, config, guardedEnvelope)
	environment{"TAILMOOR_CONFIG": config}.want(t, "check", 0, "version 8", "target db admits nobody\n",
		"target ssh admits admins\n", "target web admits staff, if they have the capability or are in admins\n")
}

func TestCheckReadsTheLongForm(t *testing.T) {
	environment{"TAILMOOR_CONFIG": "../../envelope/testdata/v8-routes.yaml"}.want(t, "check", 0,
		"route api admits staff\n", "route broken admits nobody\n",
		"certificates[0].certFile", "backends[1].tls.caFile")
}

func TestStatusShowsCertificatesAndBackendsByName(t *testing.T) {
	var out strings.Builder
	err := printStatus(&out, envelope.Status{
		Certificates: []envelope.CertificateStatus{{Name: "shop", FileStatus: envelope.FileStatus{Error: "expired"}}},
		Backends: []envelope.BackendStatus{
			{Name: "web", Service: &envelope.ServiceStatus{Ready: 3, Following: true}},
		},
	})
	for _, want := range []string{"Certificate shop:", "refused: expired", "3 ready, following the slices"} {
		if err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("got %v, and no %q in:\n%s", err, want, &out)
		}
	}
}
