package envelope

import (
	"bytes"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

var sameAddresses = cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{})

// released returns an envelope that uses every field that a version added.
func released(version int) Envelope {
	e := Envelope{
		Version: version,
		Node: Node{
			Server:       "http://headscale.example.com",
			InsecureHTTP: true,
			CAFile:       "/control/ca.crt",
			Hostname:     "shop",
			AuthKeyFile:  "/key/authkey",
			Registration: "r1",
			State:        State{Secret: "shop-state"},
			MTU:          1400,
		},
		Markers: Markers{
			ConfigProtocol: fmt.Sprintf("http-v%d", version),
			HTTPConfig:     "abc",
			TLSSource:      "secret:shop",
		},
		ProbeInterval: new(Duration(time.Minute)),
		Targets: []Target{
			{Name: "db", Mode: ModeTCP, Port: 5432, Backend: Backend{Address: "db.shop.svc:5432"}},
			{Name: "web", Mode: ModeHTTP, Port: 443, Backend: Backend{Address: "web.shop.svc:8443"}},
		},
		TLS: &TLS{CertFile: "/tls/tls.crt", KeyFile: "/tls/tls.key"},
	}
	web := &e.Targets[1]
	if version >= 2 {
		web.Backend.TLS = &BackendTLS{ServerName: "web.internal", CAFile: "/ca/web.pem"}
		web.Timeouts = Timeouts{Request: new(Duration(62 * time.Minute)), BackendRequest: new(Duration(0))}
	}
	switch version {
	case 3:
		web.DNSName = "shop.dev.example.com"
		web.DNSAliases = []string{"shop.example.com"}
		e.Targets = append(
			e.Targets,
			Target{
				Name:    "api",
				Mode:    ModeHTTP,
				Port:    443,
				Backend: Backend{Address: "[fd00::1]:80"},
				DNSName: "api.example.com",
			},
		)
		e.CertificateDNSNames = []string{"api.example.com", "shop.dev.example.com", "shop.example.com"}
	case 6:
		e.Node.Port = 41641
		e.RedirectHTTP = true
		e.Targets[0].ProxyProtocol = true
		web.IdentityHeaders = true
		web.Restricted = true
		web.Routes = []PathRoute{
			{Path: "/api", PathType: PathPrefix, Backend: Backend{Address: "api.shop.svc:50051", HTTP2: true}},
			{Path: "/api/health", PathType: PathExact, Backend: Backend{Address: "health.shop.svc:80"}},
		}
		e.Targets = append(
			e.Targets,
			Target{Name: "quic", Mode: ModeUDP, Port: 443, Backend: Backend{Address: "quic.shop.svc:443"}},
		)
	case 7:
		e.Node.TCPWindowKiB = 4096
		web.Routes = []PathRoute{{Path: "/api", PathType: PathPrefix, Backend: web.Backend}}
		web.Backend = Backend{}
		web.RoutesOnly = true
		e.Leave = Leave{Delay: Duration(35 * time.Second), Drain: Duration(25 * time.Second)}
	case 8:
		e.Callers = []Callers{
			{Name: "group:staff", Users: []uint64{1, 70000}},
			{
				Name:     "machines",
				Tags:     []string{"tag:ci"},
				Prefixes: []netip.Prefix{netip.MustParsePrefix("10.20.0.0/24")},
			},
			{Name: "nodes", AnyUser: true, AnyTag: true, Until: time.Date(2031, 3, 1, 18, 0, 0, 0, time.UTC)},
		}
		e.Targets[0].Access = &Access{}
		web.Restricted = true
		web.Access = &Access{Allow: []string{"machines", "nodes"}, RestrictedTo: []string{"group:staff"}}
	case 4:
		return Envelope{
			Version: 4,
			Node: Node{
				Server:      "https://headscale.example.com",
				Hostname:    "out",
				AuthKeyFile: "/key/authkey",
				Ephemeral:   true,
			},
			Egress: &Egress{Targets: []EgressTarget{
				{Name: "erp", Listen: ":10000", Address: "10.20.0.5", Port: 5432},
				{
					Name:     "shop",
					Listen:   "127.0.0.1:10001",
					Address:  "shop",
					Port:     443,
					Tag:      "tag:shop",
					DenyTags: []string{"tag:ingress-*"},
				},
			}},
		}
	case 5:
		return Envelope{
			Version: 5,
			Node:    Node{Server: "https://headscale.example.com", Hostname: "gw", State: State{Dir: "state"}},
			Gateway: &Gateway{
				Routes: []netip.Prefix{netip.MustParsePrefix("10.20.0.0/24"), netip.MustParsePrefix("fd00:20::/64")},
				DNS: &DNS{
					Zone:            "example.com",
					Listen:          ":5353",
					Addresses:       []netip.Addr{netip.MustParseAddr("10.20.0.53")},
					HostsFile:       "hosts",
					LocalHostsFile:  "local-hosts",
					WildcardAddress: netip.MustParseAddr("10.20.0.80"),
					Records: []Record{
						{Name: "nas.example.com", Address: netip.MustParseAddr("10.20.0.9")},
						{Name: "files.example.com", Target: "nas.example.com"},
					},
					ExtraZones: []ExtraZone{
						{Zone: "corp.example", Upstreams: []string{"10.20.0.1", "[fd00:20::1]:5353"}},
					},
					AliasZones: []string{"alias.example"},
				},
			},
		}
	}
	return e
}

func golden(t testing.TB, version int) []byte {
	t.Helper()
	data, err := os.ReadFile(fmt.Sprintf("testdata/v%d.json", version))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func wantError(t *testing.T, e *Envelope, err error, want string) {
	t.Helper()
	if e != nil || err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got envelope %v and error %v, want only an error with %q", e, err, want)
	}
}

// The golden files are never regenerated: a released version does not change.
func TestReleasedVersionsAreFrozen(t *testing.T) {
	for version := 1; version <= Latest; version++ {
		got, err := Decode(golden(t, version))
		if err != nil {
			t.Fatalf("version %d: %v", version, err)
		}
		if diff := cmp.Diff(released(version), *got, sameAddresses); diff != "" {
			t.Errorf("version %d is read differently:\n%s", version, diff)
		}
		got.Version = Latest
		written, err := Encode(*got)
		if err != nil || !bytes.Equal(written, golden(t, version)) {
			t.Errorf("version %d is written differently (%v):\n%s", version, err, written)
		}
	}
}

func TestEachFeatureRaisesTheVersion(t *testing.T) {
	for name, tc := range map[string]struct {
		use  func(*Envelope)
		want int
	}{
		"nothing":           {func(*Envelope) {}, 1},
		"an empty list":     {func(e *Envelope) { e.CertificateDNSNames = []string{} }, 1},
		"a timeout of zero": {func(e *Envelope) { e.Targets[1].Timeouts.BackendRequest = new(Duration(0)) }, 2},
		"UDP":               {func(e *Envelope) { e.Targets[0].Mode = ModeUDP }, 6},
		"backend TLS":       {func(e *Envelope) { e.Targets[1].Backend.TLS = &BackendTLS{} }, 2},
		"certificate names": {func(e *Envelope) { e.CertificateDNSNames = []string{"a.example"} }, 3},
		"an alias":          {func(e *Envelope) { e.Targets[1].DNSAliases = []string{"a.example"} }, 3},
	} {
		e := released(1)
		tc.use(&e)
		if got := e.LowestVersion(); got != tc.want {
			t.Errorf("%s: version %d, want %d", name, got, tc.want)
		}
	}
}

func TestAnOlderReaderRefusesANewerEnvelopeWhole(t *testing.T) {
	for reader := 1; reader < Latest; reader++ {
		if _, err := decode(golden(t, reader), reader); err != nil {
			t.Errorf("a reader of version %d: %v", reader, err)
		}
		e, err := decode(golden(t, reader+1), reader)
		wantError(t, e, err, fmt.Sprintf("version: %d is newer than this agent, which reads 1 to %d", reader+1, reader))
	}
}

func TestRefusalsNameTheField(t *testing.T) {
	for _, tc := range []struct {
		version        int
		old, new, want string
	}{
		{2, `"version": 2`, `"version": 1`, "targets[1].backend.tls: needs version 2"},
		{3, `"version": 3`, `"version": 2`, "targets[1].dnsName: needs version 3"},
		{4, `"version": 4`, `"version": 3`, "node.ephemeral: needs version 4"},
		{5, `"version": 5`, `"version": 4`, "gateway: needs version 5"},
		{1, `"version": 1,`, `"version": 1, "certificateDNSNames": [],`, "certificateDNSNames: needs version 3"},
		{1, `"version": 1,`, ``, "version: is required"},
		{1, `"version": 1`, `"version": 0`, "version: must be a whole number"},
		{1, `"version": 1`, `"version": 1, "version": 2`, "version: is given twice"},
		{1, `"port": 443`, `"port": 443, "port": 444`, "targets[1].port: is given twice (line 33)"},
		{1, `"port": 443`, `"port": 443, "insecure": true`, "targets[1].insecure: unknown field"},
		{1, `"port": 443`, `"Port": 443`, "targets[1].Port: unknown field; did you mean port?"},
		{1, `"port": 443`, `"a\nb": 1`, `targets[1]."a\nb": unknown field`},
		{1, `"port": 443`, `"port": 65536`, "targets[1].port: \"65536\" is not a whole number"},
		{1, `"port": 443`, `"port": 0`, "targets[1].port: must be from 1"},
		{1, `"port": 443`, `"port": [443]`, "targets[1].port: must be a single value"},
		{1, `"port": 443`, `"port": 5432`, "targets[1].port: \"5432\" is already used by targets[0].port"},
		{1, `"mode": "tcp"`, `"mode": "sctp"`, "targets[0].mode"},
		{1, `"mode": "tcp"`, `"mode": "udp"`, "targets[0].mode: udp needs version 6"},
		{4, `"port": 5432`, `"port": 5432, "udp": true`, "egress.targets[0].udp: needs version 6"},
		{6, `"version": 6`, `"version": 5`, "node.port: needs version 6"},
		{7, `"version": 7`, `"version": 6`, "node.tcpWindowKiB: needs version 7"},
		{7, `4096`, `63`, "node.tcpWindowKiB: 63 is outside 64 to 32768"},
		{7, `4096`, `32769`, "node.tcpWindowKiB: 32769 is outside"},
		{6, `"port": 5432`, `"port": 80`, "targets[0].port: \"80\" is already used by redirectHTTP"},
		{6, `"mode": "tcp"`, `"mode": "udp"`, "targets[0].proxyProtocol: is only for tcp"},
		{6, `"port": 5432`, `"port": 5432, "restricted": true`, "targets[0].restricted: is only for http"},
		{6, `"/api"`, `"/api/../admin"`, "targets[1].routes[0].path"},
		{6, `"/api/health"`, `"/api%2fhealth"`, "targets[1].routes[1].path"},
		{7, `"routesOnly": true`, `"routesOnly": true, "backend": {"address": "a:1"}`, "targets[1].routesOnly"},
		{6, `"exact"`, `"regex"`, "targets[1].routes[1].pathType"},
		{6, `health.shop.svc:80`, `health`, "targets[1].routes[1].backend.address"},
		{1, `"name": "db"`, `"name": "web"`, "targets[1].name"},
		{1, `db.shop.svc:5432`, `http://db`, "targets[0].backend.address"},
		{1, `"insecureHTTP": true`, `"insecureHTTP": false`, "node.server: must be https://"},
		{1, `http://headscale.example.com`, ``, "node.server: must be a URL"},
		{1, `"secret": "shop-state"`, `"secret": "a", "dir": "b"`, "node.state: exactly one"},
		{1, `1400`, `9000`, "node.mtu"},
		{1, `"1m0s"`, `"-1s"`, "probeInterval: \"-1s\" is not a duration"},
		{1, `"/tls/tls.key"`, `""`, "tls.keyFile: is required"},
		{2, `"address": "db.shop.svc:5432"`, `"address": "db:1", "tls": null`, "targets[0].backend.tls: is empty"},
		{2, `"port": 5432`, `"port": 5432, "timeouts": {"request": "1s"}`, "targets[0].timeouts: is only for http"},
		{2, `"/ca/web.pem"`, `""`, "targets[1].backend.tls.caFile: is required"},
		{2, `"web.internal"`, `""`, "targets[1].backend.tls.serverName"},
		{3, `"dnsName": "api.example.com"`, `"dnsName": ""`, "targets[2].dnsName: several http targets"},
		{
			3, `"dnsName": "api.example.com"`, `"dnsName": "shop.example.com"`,
			"targets[2].dnsName: \"shop.example.com\" is already used",
		},
		{3, `"dnsName": "api.example.com"`, `"dnsName": "b.example.com"`, "missing from certificateDNSNames"},
		{4, `10.20.0.5`, `999.1.1.1`, "egress.targets[0].address"},
		{4, `":10000"`, `"10000"`, "egress.targets[0].listen"},
		{5, `10.20.0.0/24`, `10.20.0.5/24`, "gateway.routes[0]: 10.20.0.5/24 has host bits"},
		{5, `10.20.0.0/24`, `0.0.0.0/0`, "gateway.routes[0]: a gateway is not an exit node"},
		{5, `10.20.0.0/24`, `100.64.1.0/24`, "overlaps the tailnet's own"},
		{5, `10.20.0.53`, `10.21.0.53`, "gateway.dns.addresses[0]"},
		{5, `files.example.com`, `files.notexample.com`, "gateway.dns.records[1].name"},
		{5, `files.example.com`, `nas.example.com`, "a CNAME must be the only record"},
		{5, `"10.20.0.1"`, `"dns.example"`, "gateway.dns.extraZones[0].upstreams[0]"},
	} {
		t.Run(tc.want, func(t *testing.T) {
			e, err := Decode(bytes.Replace(golden(t, tc.version), []byte(tc.old), []byte(tc.new), 1))
			wantError(t, e, err, tc.want)
		})
	}
}

const handWritten = `# Published by the platform team
version: 1
node:
  server: https://headscale.example.com
  hostname: db
  state: {dir: /var/lib/tailmoor}
targets:
  - name: db # Postgres
    mode: tcp
    port: 5432
    backend: {address: "127.0.0.1:5432"}
`

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want, err := Decode([]byte(handWritten))
	if err != nil || want.Targets[0].Port != 5432 {
		t.Fatalf("got %+v, %v", want, err)
	}
	asJSON, err := Encode(*want)
	if err != nil {
		t.Fatal(err)
	}
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(handWritten)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"BOM and CRLF":    "\ufeff" + strings.ReplaceAll(handWritten, "\n", "\r\n"),
		"UTF-16":          string(wide),
		"empty documents": "---\n---\n" + handWritten + "---\n# nothing\n",
		"a leading zero":  strings.Replace(handWritten, "port: 5432", "port: 05432", 1),
		"JSON with tabs":  "\ufeff" + strings.ReplaceAll(string(asJSON), "  ", "\t"),
		"escaped slashes": strings.ReplaceAll(string(asJSON), "/", `\/`),
	} {
		got, err := Decode([]byte(text))
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestWhatIsNotOneEnvelopeIsRefused(t *testing.T) {
	names := "&n [" + strings.Repeat("a,", 1000) + "]"
	for text, want := range map[string]string{
		"# nothing\n":                       "is empty",
		"[1]":                               "is a mapping",
		`{"version": 1`:                     "neither JSON nor YAML",
		handWritten + "---\n" + handWritten: "a second document",
		strings.Repeat(" ", MaxSize+1):      "larger than 1 MiB",
		"version: 1\nnode: " + strings.Repeat("[",
			20_000): "exceeded max depth of 10000",
		"version: 3\ntargets: [&t {dnsAliases: " + names + "}" + strings.Repeat(", *t",
			1000) + "]": "more than 200000 values",
	} {
		e, err := Decode([]byte(text))
		wantError(t, e, err, want)
	}
}

func FuzzWhatIsReadCanBeWrittenAndReadAgain(f *testing.F) {
	f.Add([]byte(handWritten))
	for version := 1; version <= Latest; version++ {
		f.Add(golden(f, version))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := Decode(data)
		if err != nil {
			return
		}
		written, err := Encode(*first)
		if err != nil {
			t.Fatal(err)
		}
		second, err := Decode(written)
		if err != nil || second.Version > first.Version {
			t.Fatalf("%v:\n%s", err, written)
		}
		if again, err := Encode(*second); err != nil || string(again) != string(written) {
			t.Fatalf("%s\nreads back as\n%s", written, again)
		}
	})
}
