//go:build linux

package whole

import (
	"strings"
	"testing"
)

func TestARoundWithAMissingOrWrongAnswerFails(t *testing.T) {
	const wrk = "Running 2m test\n  1 threads and 32 connections\nchecked 10000 of 10032\n"
	const h2load = `Application protocol: h2
requests: 10000 total, 10000 started, 10000 done, 10000 succeeded, 0 failed, 0 errored, 0 timeout
status codes: 10000 2xx, 0 3xx, 0 4xx, 0 5xx
traffic: 10.02MB (10511204) total, 88.5KB (90624) headers (space savings 95.1%), 9.77MB (10240000) data
`
	for _, c := range []struct {
		check  func(string, int) error
		good   string
		faults map[string]string
	}{
		{
			smallGets.checkWrk, wrk, map[string]string{"10032": "10033", "checked 10000": "checked 9999",
				"checked": "Requests/sec:"},
		},
		{h2Gets.checkH2load, h2load, map[string]string{
			": h2": ": http/1.1", "10000 succeeded, 0": "9999 succeeded, 1", "10000 2xx": "9999 2xx",
			"(10240000)": "(10239999)",
		}},
	} {
		if err := c.check(c.good, 10000); err != nil {
			t.Error(err)
		}
		for right, wrong := range c.faults {
			if c.check(strings.Replace(c.good, right, wrong, 1), 10000) == nil {
				t.Errorf("%q in place of %q was let pass", wrong, right)
			}
		}
	}
}

func TestABodyThatDiffersInAnyWayFails(t *testing.T) {
	for body, right := range map[string]bool{"word": true, "ward": false, "wor": false, "words": false, "": false} {
		if err := expect(strings.NewReader(body), []byte("word")); (err == nil) != right {
			t.Errorf("%q gives %v", body, err)
		}
	}
}
