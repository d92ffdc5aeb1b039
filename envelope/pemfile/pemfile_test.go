package pemfile_test

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/envelope/pemfile"
	"github.com/tailmoor/tailmoor/test/pki"
)

func TestAFileIsTakenWholeOrNotAtAll(t *testing.T) {
	ca := pki.NewCA("front")
	leaf := ca.Issue("web.test")
	other := string(pki.NewCA("other").PEM())
	around := func(before, after string) func(string) string {
		return func(text string) string { return before + text + after }
	}
	type accepted struct{ bundle, chain, key bool }
	all := accepted{bundle: true, chain: true, key: true}
	for name, test := range map[string]struct {
		change func(string) string
		want   accepted
	}{
		"unchanged": {around("", ""), all},
		"a comment": {around("# from -----BEGIN to -----END\n", ""), all},
		"joined, from Windows": {func(text string) string {
			return strings.ReplaceAll("\ufeff"+text+"\ufeff"+other, "\n", "\r\n")
		}, all},
		"UTF-16": {func(text string) string {
			return "\xfe\xff\x00" + strings.Join(strings.Split(text, ""), "\x00")
		}, all},
		"a block of another type": {
			around("", strings.ReplaceAll(other, "CERTIFICATE", "TRUSTED CERTIFICATE")),
			accepted{chain: true, key: true},
		},
		"a malformed certificate":   {around("", string(certificate([]byte("nonsense")))), accepted{key: true}},
		"emptied":                   {change: func(string) string { return "" }},
		"no PEM":                    {change: func(string) string { return "no PEM" }},
		"joined without a newline":  {change: func(text string) string { return strings.TrimSpace(text) + other }},
		"a stray END":               {change: around("", "-----END CERTIFICATE-----\n")},
		"a stray BEGIN":             {change: around("", "-----BEGIN CERTIFICATE-----\n")},
		"a block without its start": {change: around("", other[100:])},
		"an indented block":         {change: around("", "  "+other)},
		"over 1 MiB":                {change: around("", strings.Repeat("#", 1<<20))},
	} {
		changed := func(file []byte) []byte { return []byte(test.change(string(file))) }
		_, bundleErr := pemfile.Bundle(changed(ca.PEM()))
		_, chainErr := pemfile.ServerPair(changed(leaf.CertPEM), leaf.KeyPEM)
		_, keyErr := pemfile.ServerPair(leaf.CertPEM, changed(leaf.KeyPEM))
		got := accepted{bundle: bundleErr == nil, chain: chainErr == nil, key: keyErr == nil}
		if got != test.want {
			t.Errorf("%s: accepted %+v, want %+v (%v; %v; %v)", name, got, test.want, bundleErr, chainErr, keyErr)
		}
	}
}

func TestAClientsCertificateIsRefused(t *testing.T) {
	leaf := pki.NewCA("front").Issue("web.test")
	forClients := *leaf.TLS.Leaf
	forClients.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	der, err := x509.CreateCertificate(rand.Reader, &forClients, &forClients, forClients.PublicKey, leaf.TLS.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := pemfile.ServerPair(certificate(der), leaf.KeyPEM); err == nil {
		t.Error("the pair was accepted")
	}
}

func certificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}
