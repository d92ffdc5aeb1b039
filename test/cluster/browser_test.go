//go:build e2e

package cluster_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/test/cluster"
	"github.com/tailmoor/tailmoor/test/manual"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// browse returns what headless Chromium on the laptop shows for a URL, with what it logs.
func (r *reader) browse(t *testing.T, url string, flags ...string) string {
	t.Helper()
	if _, err := exec.LookPath("chromium"); err != nil {
		t.Fatal("chromium is not on the PATH (Debian: chromium and libnss3-tools)")
	}
	// These tests run as root, under which Chromium has no sandbox.
	const browser = "timeout 120 chromium --headless --no-sandbox --disable-gpu --disable-quic --no-first-run " +
		"--disable-background-networking --disable-component-update --disable-sync --no-proxy-server " +
		`--user-data-dir="$(mktemp -d -p .)" --dump-dom `
	shown, err := r.onLaptop(r.laptop, browser+strings.Join(append(flags, url), " "))
	check(t, err)
	return shown
}

// trustInChromium runs the command that the manual gives.
func (r *reader) trustInChromium(t *testing.T) {
	t.Helper()
	page, err := manual.Read("../../docs/guides/built-in-ca.md")
	check(t, err)
	command := regexp.MustCompile("`(certutil -d [^`]*)`").FindStringSubmatch(page.Prose)
	if command == nil {
		t.Fatal("the manual has no command for Chromium")
	}
	_, err = r.onLaptop(r.laptop, "mkdir -p $HOME/.pki/nssdb; "+command[1])
	check(t, err)
}

// wantOnlyItsDomainsTrusted signs certificates with the root's key, as a thief would, and shows them to clients.
func (r *reader) wantOnlyItsDomainsTrusted(t *testing.T) {
	t.Helper()
	name := r.Kubectl(t, "get", "tailnet", r.name, "-o", "jsonpath={.status.ca.secretName}")
	var secret corev1.Secret
	check(t, r.Client.Get(t.Context(), client.ObjectKey{Namespace: cluster.ControllerNamespace, Name: name}, &secret))
	root, err := tls.X509KeyPair(secret.Data["tls.crt"], secret.Data["tls.key"])
	check(t, err)

	for _, host := range []string{"a." + tailnet.BaseDomain, "bank.example", "127.0.0.1"} {
		trusted := strings.HasSuffix(host, tailnet.BaseDomain)
		url := "https://" + net.JoinHostPort(host, r.serveAs(t, root, host))
		shown := r.browse(t, url, "--host-resolver-rules='MAP * 127.0.0.1'")
		if strings.Contains(shown, forgedPage) != trusted || !trusted && !strings.Contains(shown, "ERR_CERT_") {
			t.Errorf("for %s, Chromium shows:\n%.2000s", host, shown)
		}
		said, err := r.onLaptop(r.laptop, "curl -sS --cacert ca.crt --connect-to ::127.0.0.1: "+url)
		if (err == nil) != trusted || !trusted && !strings.Contains(said, "subtree violation") {
			t.Errorf("for %s, curl says: %s", host, said)
		}
	}
}

const forgedPage = "signed with a copy of the key"

// serveAs starts a server on the laptop's loopback, and returns its port.
func (r *reader) serveAs(t *testing.T, root tls.Certificate, host string) string {
	t.Helper()
	template := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"Thief"}},
		NotBefore: time.Now().Add(-time.Minute), NotAfter: time.Now().Add(time.Hour),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if address := net.ParseIP(host); address != nil {
		template.IPAddresses = []net.IP{address}
	} else {
		template.DNSNames = []string{host}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	leaf, err := x509.CreateCertificate(rand.Reader, template, root.Leaf, key.Public(), root.PrivateKey)
	check(t, err)
	listener, err := r.host.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	server := &httptest.Server{
		Listener: listener,
		TLS:      &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{leaf}, PrivateKey: key}}},
		Config: &http.Server{
			Handler:  http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, forgedPage) }),
			ErrorLog: log.New(io.Discard, "", 0),
		},
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}
