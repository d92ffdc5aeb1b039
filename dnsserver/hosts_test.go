package dnsserver

import (
	"fmt"
	"strings"
	"testing"
)

func TestHostsAsPeopleSaveThemReadLikeCleanOnes(t *testing.T) {
	const want = "map[a.test.:[10.0.0.1 fd00::1] b.test.:[10.0.0.1]]"
	for name, text := range map[string]string{
		"clean":            "10.0.0.1 a.test b.test\nfd00::1 a.test\n",
		"BOM and CRLF":     "\ufeff10.0.0.1 a.test b.test\r\nfd00::1 a.test\r\n",
		"CR alone":         "10.0.0.1 a.test b.test\rfd00::1 a.test",
		"comments":         "# café\n\n  \n10.0.0.1 a.test b.test# c.test\nfd00::1 a.test # d.test",
		"tabs":             "\t10.0.0.1\t\ta.test \tb.test\t\nfd00::1\ta.test",
		"capitals and dot": "10.0.0.1 A.Test. B.TEST\nFD00::1 a.test.",
		"joined files":     "\ufeff10.0.0.1 a.test b.test\n\ufefffd00::1 a.test",
		"repeats":          "10.0.0.1 a.test a.test b.test\n::ffff:10.0.0.1 b.test\nfd00::1%lo0 a.test",
	} {
		if got := fmt.Sprint(mustHosts(t, text).addresses); got != want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestAnOddHostsLineIsNamedAndCostsNoOther(t *testing.T) {
	for line, want := range map[string]string{
		"a.test 10.0.0.1":                     `"a.test" is not an IP address`,
		"999.1.1.1 a.test":                    "not an IP address",
		"10.0.0.0/24 a.test":                  "not an IP address",
		"10.0.0.1 # a.test":                   "has no name",
		"10.0.0.1 a..test":                    "not a DNS name",
		"10.0.0.1 *.test":                     "no wildcards",
		"10.0.0.1 a.test,b.test":              "not a DNS name",
		"10.0.0.1 10.0.0.2 a.test":            "not a DNS name",
		"10.0.0.1 \u212a.test":                "not a DNS name",
		"10.0.0.1 .":                          "not a DNS name",
		"10.0.0.1 " + strings.Repeat("a", 64): "not a DNS name",
		"::1 " + strings.Repeat("abc.", 64):   "not a DNS name",
	} {
		hosts := mustHosts(t, "# hosts\r\n10.0.0.9 before.test\r\n"+line+"\r\n10.0.0.9 after.test")
		if got := hosts.Skipped(); !strings.HasPrefix(got, "line 3: ") || !strings.Contains(got, want) {
			t.Errorf("%q: got %q, want line 3 and %q", line, got, want)
		}
		if hosts.addresses["before.test."] == nil || hosts.addresses["after.test."] == nil {
			t.Errorf("%q: got %v", line, hosts.addresses)
		}
	}
}

func TestAnOddNameCostsNoOtherOnItsLine(t *testing.T) {
	hosts := mustHosts(t, "10.0.0.1 *.a.test a.test bücher.test b.test"+strings.Repeat(" c..test", 10))
	if got := fmt.Sprint(hosts.addresses); got != "map[a.test.:[10.0.0.1] b.test.:[10.0.0.1]]" {
		t.Errorf("got %s", got)
	}
	if got := hosts.Skipped(); !strings.HasSuffix(got, "; and 7 more") {
		t.Errorf("skipped: %s", got)
	}
}

func TestABlockListIsReadWhole(t *testing.T) {
	hosts := mustHosts(t, `127.0.0.1 localhost localhost.localdomain
255.255.255.255 broadcasthost
fe80::1%lo0 localhost
ff02::1 ip6-allnodes
0.0.0.0 0.0.0.0
0.0.0.0 -ads_.1.test # a tracker
:: -ads_.1.test
`)
	if got := fmt.Sprint(hosts.addresses["-ads_.1.test."]); got != "[0.0.0.0 ::]" || hosts.Skipped() != "" {
		t.Errorf("got %s, and skipped %q", got, hosts.Skipped())
	}
}

func TestWhatIsNoHostsFileIsRefused(t *testing.T) {
	_, err := ParseHosts([]byte("\n<html>\n502 Bad Gateway\n"), 0)
	if err == nil || !strings.HasPrefix(err.Error(), "line 2: ") {
		t.Errorf("an error page: got %v", err)
	}
	if _, err := ParseHosts([]byte("\xff\xfe1\x000\x00"), 0); err == nil || !strings.Contains(err.Error(), "UTF-16") {
		t.Errorf("UTF-16: got %v", err)
	}
}

func TestAHostsFileWithTooManyNamesIsRefused(t *testing.T) {
	const text = "10.0.0.1 a.test b.test # c.test\n10.0.0.2 a.test\n"
	if _, err := ParseHosts([]byte(text), 3); err != nil {
		t.Error(err)
	}
	if _, err := ParseHosts([]byte(text), 2); err == nil || !strings.Contains(err.Error(), "room for 2 names") {
		t.Errorf("got %v", err)
	}
}
