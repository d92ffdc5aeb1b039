package demo

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/test/pki"
)

func object(kind, namespace, name, spec string) string {
	return fmt.Sprintf(
		"---\n{apiVersion: tsunaro.io/v1alpha1, kind: %s, metadata: {namespace: %q, name: %s}, spec: {%s}}\n",
		kind, namespace, name, spec)
}

func core(kind, namespace, name, content string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: %s, metadata: {namespace: %s, name: %s}, %s}\n",
		kind, namespace, name, content)
}

// corp is a Tailnet with its policy in the given mode, or off.
func corp(mode string) string {
	spec := `server: "https://headscale.example.com", apiSecretRef: {name: key}, ` +
		`defaults: {tls: {issuerRef: {name: ca}}},
  dns: {ingressNameTemplate: "{name}.ts.example.com"}`
	if mode == "" {
		return object("Tailnet", "", "corp", spec)
	}
	spec += `, policy: {mode: ` + mode +
		`, baseConfigMap: base, tagOwners: ["admin@"], routeApprovers: ["tag:fabric"], ingressSourceAllowlist: ["*@"]}`
	return object("Tailnet", "", "corp", spec) +
		core("ConfigMap", "tailnet-system", "base", `data: {policy: '{"tagOwners": {"tag:fabric": []}, "grants": []}'}`)
}

func ingress(name, from, rest string) string {
	return object("TailnetIngress", "apps", name,
		fmt.Sprintf("tailnetRef: {name: corp}, allowFrom: [%q], %s", from, rest))
}

func grant(name, ingress string, expiry time.Time) string {
	return object("TailnetGrant", "", name, fmt.Sprintf(`tailnetRef: {name: corp}, sources: ["demo@"], `+
		`target: {tag: "tag:ingress-apps.%s"}, ports: [7], expiresAt: %q`,
		ingress, expiry.UTC().Format(time.RFC3339)))
}

const (
	web    = `exposes: [{name: web, mode: http, port: 443, backend: {service: web, port: 80}}]`
	raw    = `exposes: [{name: raw, port: 7, backend: {service: raw, port: 7}}]`
	secure = `exposes: [{name: web, mode: http, port: 443, backend: {service: %s, port: 443,
  tls: {serverName: backend.example.com, caConfigMapRef: {name: %s, key: ca.crt}}}}]`
)

func TestRealBackendsAndSuppliedCertificates(t *testing.T) {
	t.Parallel()
	front := pki.NewCA("front")
	back := pki.NewCA("back")
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "the real ", r.Host)
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{back.Issue("backend.example.com").TLS}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	counter := serve(t, func(conn net.Conn) {
		n, _ := io.Copy(io.Discard, conn)
		fmt.Fprint(conn, n, " bytes")
	})
	leaf := front.Issue("own.ts.example.com")

	p := launch(t, corp("Apply")+
		ingress("own", user, "tls: {secretName: own}, "+fmt.Sprintf(secure, "real", "back"))+
		ingress("echoed", user, fmt.Sprintf(secure, "other", "back"))+
		ingress("untrusting", user, fmt.Sprintf(secure, "real", "absent"))+
		ingress("broken", user, fmt.Sprintf(secure, "other", "empty"))+
		ingress("counter", user, raw)+
		core("Secret", "apps", "own",
			fmt.Sprintf("type: kubernetes.io/tls, stringData: {tls.crt: %q, tls.key: %q}", leaf.CertPEM, leaf.KeyPEM))+
		core("ConfigMap", "apps", "back", fmt.Sprintf("data: {ca.crt: %q}", back.PEM()))+
		core("ConfigMap", "apps", "empty", `data: {ca.crt: ""}`),
		"--backend", "real.apps:443="+server.Listener.Addr().String(), "--backend=raw.apps:7="+counter.String(),
		"--backend", "typo.apps:1=127.0.0.1:1",
	).ready()
	p.says("FAILED https://untrusting.ts.example.com/ 502", "FAILED https://broken.ts.example.com/ 502",
		"3 answered, 2 failed.", "typo.apps:1 has no effect")
	contains(t, p.get("https://own.ts.example.com/"), "the real own.ts.example.com")
	contains(t, p.get("https://echoed.ts.example.com/"), "Hello from other.apps:443, over TLS")
	contains(t, string(p.roundTrip("counter.ts.example.com:7", []byte("12345"))), "5 bytes")

	conn, err := p.dial(t.Context(), "tcp", "own.ts.example.com:443")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	config := &tls.Config{RootCAs: front.Pool(), ServerName: "own.ts.example.com"}
	if err := tls.Client(conn, config).Handshake(); err != nil {
		t.Error("the Secret's certificate is not the one served:", err)
	}
	if p.DNS != "" || strings.Contains(p.output(), "PRIVATE KEY") || strings.Contains(p.output(), "hskey-") {
		t.Error("a key in the output, or dns with no gateway")
	}
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	p.ends(0)
}

func TestOnce(t *testing.T) {
	t.Parallel()
	resetting := serve(t, func(conn net.Conn) { _ = conn.(*net.TCPConn).SetLinger(0) }).String()
	site := object("TailnetSite", "", "lab", `tailnetRef: {name: corp}, owner: lab, prefixes: [198.51.100.0/24]`)
	egress := object("TailnetEgress", "tailnet-system", "out",
		`tailnetRef: {name: corp}, consumerNamespaces: [apps], targets: [
  {name: a, address: 203.0.113.9, port: 25}, {name: b, address: nas.example.com, port: 1}]`)
	router := object("TailnetGateway", "", "gw",
		`tailnetRef: {name: corp}, suspend: false, hostname: gw, routes: {lan: [192.0.2.0/24]},
  dns: {zone: ts.example.com, allowFrom: ["demo@"]}`)
	for name, c := range map[string]struct {
		input  string
		args   []string
		status int
		says   []string
	}{
		"policy off": {
			input: corp("") + ingress("a", user, web) + ingress("b", "admin@", web) + ingress("c", "admin@", raw) +
				site + egress,
			says: []string{
				"The policy is off", "ok https://a.ts.example.com/", "refused https://b.ts.example.com/",
				"refused tcp://c.ts.example.com:7",
				"ok http://198.51.100.1/", "untried b,", "3 answered, 2 refused by policy, 1 untried.",
			},
		},
		"DryRun": {
			input: corp("DryRun") + ingress("a", user, "replicas: 2, "+web) + ingress("b", "admin@", raw) + site +
				egress + router,
			says: []string{
				"in DryRun", "ok https://a.ts.example.com/", "refused tcp://b.ts.example.com:7",
				"refused http://198.51.100.1/",
				"the node ingress-apps-a--2 at", "ok a, here", "ok DNS for ts.example.com at 100.64.",
			},
		},
		"rejected objects": {
			input: corp("Apply") + ingress("a", user, web) + ingress("b", user, "hostname: ingress-apps-a, "+raw) +
				ingress("c", user, "exposes: []") +
				strings.Replace(ingress("d", user, raw), "corp", "gone", 1),
			status: 1,
			says: []string{
				"ok https://a.ts.example.com/", "apps/b REJECTED HostnameConflict", "spec.exposes",
				"apps/d REJECTED NoTailnet", "3 rejected",
			},
		},
		"dead backends": {
			input: corp("Apply") + ingress("a", user, web) + ingress("b", user, raw), status: 1,
			args: []string{"--backend", "web.apps:80=" + resetting, "--backend", "raw.apps:7=" + resetting},
			says: []string{"FAILED https://a.ts.example.com/ 502", "FAILED tcp://b.ts.example.com:7"},
		},
		"protocols": {
			input: strings.Replace(corp("Apply"), "apiSecretRef:", "proxy: {wireguardPort: 41641}, apiSecretRef:", 1) +
				ingress("a", user, `exposes: [{name: web, mode: http, port: 443, allowFrom: ["demo@"],
  backend: {service: web, port: 80}, routes: [
  {path: /, backend: {service: rpc, port: 443, protocol: http2,
    tls: {serverName: rpc.example.com, caConfigMapRef: {name: ca, key: ca.crt}}}}]}]`) +
				ingress("b", "admin@",
					`exposes: [{name: u, port: 7, protocol: UDP, backend: {service: u, port: 7}}]`) +
				grant("over", "b", time.Unix(0, 0)),
			says: []string{
				"Hello from rpc.apps:443, over TLS, in HTTP/2", "ok gRPC to", "refused udp://b.ts.example.com:7",
				"TailnetGrant over, which expired at 1970", "2 answered, 1 refused by policy.",
			},
		},
		"open base": {
			input:  strings.Replace(corp("Apply"), `, "grants": []`, "", 1),
			status: 1,
			says:   []string{"PolicyEmpty"},
		},
		"no Tailnet": {input: ingress("a", user, web), status: 2, says: []string{"no Tailnet"}},
		"not YAML":   {input: "{", status: 2, says: []string{"<stdin>"}},
		"bad backend": {
			args:   []string{"-backend", "web:80"},
			status: 2,
			says:   []string{"want SERVICE.NAMESPACE:PORT=HOST:PORT"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			launch(t, c.input, append(c.args, "--once")...).ends(c.status).says(c.says...)
		})
	}
}

func TestTheIngressesOfCommonChartsAreServed(t *testing.T) {
	t.Parallel()
	const testdata = "../render/testdata/"
	var manifests string
	for _, name := range []string{
		"base", "class", "charts/grafana", "charts/gitlab", "charts/keycloak", "charts/harbor", "charts/vault",
	} {
		text, err := os.ReadFile(testdata + name + ".yaml")
		if err != nil {
			t.Fatal(err)
		}
		manifests += "---\n" + string(text)
	}
	p := launch(t, manifests).ready()
	for url, want := range map[string]string{
		"https://grafana.ts.example.com/login":       "grafana.monitoring:80",
		"https://gitlab.ts.example.com/":             "gitlab-webservice-default.gitlab:8181",
		"https://registry.ts.example.com/v2/":        "gitlab-registry.gitlab:5000",
		"https://kas.ts.example.com/":                "gitlab-kas.gitlab:8150",
		"https://kas.ts.example.com/k8s-proxy/api":   "gitlab-kas.gitlab:8154",
		"https://sso.ts.example.com/realms/a":        "keycloak-http.sso:80",
		"https://harbor.ts.example.com/":             "harbor-portal.harbor:80",
		"https://harbor.ts.example.com/v2/":          "harbor-core.harbor:80",
		"https://vault.ts.example.com/v1/sys/health": "vault-active.vault:8200",
	} {
		contains(t, p.get(url), "Hello from "+want)
	}
	p.says("https://sso.ts.example.com/admin 403 Forbidden")
}
