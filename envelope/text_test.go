package envelope_test

import (
	"testing"

	"github.com/tailmoor/tailmoor/envelope"
)

func TestAByteOrderMarkChoosesTheEncoding(t *testing.T) {
	for content, want := range map[string]string{
		"":                        "",
		"k":                       "k",
		"\ufeff":                  "",
		"\ufeffkey":               "key",
		"\ufeffK\xf6ln":           "K\xf6ln",
		"K\xf6ln":                 "K\xf6ln",
		"\xff\xfek\x00e\x00y\x00": "key",
		"\xfe\xff\x00k\x00e\x00y": "key",
		"\xff\xfek\x00e":          "k\ufffd",
	} {
		if got := string(envelope.DecodeText([]byte(content))); got != want {
			t.Errorf("%q: got %q, want %q", content, got, want)
		}
	}
}
