package envelope

import (
	"strings"
	"testing"
)

func TestWhatADNSLabelMayHold(t *testing.T) {
	for _, label := range []string{"a", "0", "_", "_acme-challenge", "xn--z9", strings.Repeat("a", 63)} {
		if !isDNSLabel(label) {
			t.Errorf("%q is refused", label)
		}
	}
	for _, label := range []string{"", "-", "-a", "a-", "aAa", "a b", "a\n", "köln", "*", strings.Repeat("a", 64)} {
		if isDNSLabel(label) {
			t.Errorf("%q is accepted", label)
		}
	}
}
