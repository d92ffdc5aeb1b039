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
		"repeats":          "10.0.0.1 a.test a.test b.test\n::ffff:10.0.0.1 b.test\nfd00::1%lo0 a.test",
	} {
		if got := fmt.Sprint(mustHosts(t, text).addresses); got != want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestABadHostsLineIsNamed(t *testing.T) {
	for line, want := range map[string]string{
		"a.test 10.0.0.1":                     `"a.test" is not an IP address`,
		"999.1.1.1 a.test":                    "not an IP address",
		"10.0.0.0/24 a.test":                  "not an IP address",
		"10.0.0.1 # a.test":                   "has no name",
		"10.0.0.1 a..test":                    "not a DNS name",
		"10.0.0.1 *.test":                     "not a DNS name",
		"10.0.0.1 a.test,b.test":              "not a DNS name",
		"10.0.0.1 10.0.0.2 a.test":            "not a DNS name",
		"10.0.0.1 \u212a.test":                "not a DNS name",
		"10.0.0.1 .":                          "not a DNS name",
		"10.0.0.1 " + strings.Repeat("a", 64): "not a DNS name",
		"::1 " + strings.Repeat("abc.", 64):   "not a DNS name",
	} {
		_, err := ParseHosts([]byte("# hosts\r\n10.0.0.9 good.test\r\n" + line + "\r\n"))
		if err == nil || !strings.HasPrefix(err.Error(), "line 3: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want line 3 and %q", line, err, want)
		}
	}
	if _, err := ParseHosts([]byte("\xff\xfe1\x000\x00")); err == nil || !strings.Contains(err.Error(), "UTF-16") {
		t.Errorf("UTF-16: got %v", err)
	}
}
