package retire

import (
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
)

func TestAnAgentHasFifteenSecondsToReportAChangeOfAccessOrTLS(t *testing.T) {
	const (
		staff   = `{"routes": [{"id": "a", "access": {"allow": ["staff"]}}]}`
		timed   = `{"routes": [{"id": "a", "access": {"allow": ["staff"]}, "timeouts": {"read": "1s"}}]}`
		admins  = `{"routes": [{"id": "a", "access": {"allow": ["admins"]}}]}`
		nobody  = `{"routes": [{"id": "a", "access": {}}]}`
		plain   = `{"routes": [{"id": "a", "backends": [{"name": "b"}]}], "backends": [{"name": "b"}]}`
		secure  = `{"routes": [{"id": "a", "backends": [{"name": "b"}]}], "backends": [{"name": "b", "tls": {}}]}`
		silence = ""
	)
	// Each step is a second after the last. due is the second by which the agent must report, or 0.
	type step struct {
		stored, reported string
		due              int
	}
	for name, steps := range map[string][]step{
		"a timeout has no deadline": {{staff, staff, 0}, {timed, staff, 0}, {timed, silence, 0}},
		"access":                    {{staff, staff, 0}, {admins, staff, 16}, {admins, admins, 0}},
		"backend TLS":               {{plain, plain, 0}, {secure, silence, 16}, {secure, plain, 16}},
		"further edits give no more time": {
			{staff, staff, 0}, {admins, staff, 16}, {nobody, staff, 16}, {nobody, admins, 17}, {nobody, nobody, 0},
		},
		"a later envelope will do":          {{staff, staff, 0}, {admins, staff, 16}, {nobody, nobody, 0}},
		"behind when the controller starts": {{admins, staff, 15}, {admins, admins, 0}},
	} {
		var deadline Deadline
		start := time.Unix(0, 0)
		for i, s := range steps {
			digest := ""
			if s.reported != silence {
				digest = envelope.Digest([]byte(s.reported))
			}
			due := deadline.Observe(s.stored, digest, start.Add(time.Duration(i)*time.Second))
			if s.due == 0 && !due.IsZero() || s.due != 0 && due.Unix() != int64(s.due) {
				t.Errorf("%s, step %d: it is due at %v, want second %d", name, i, due, s.due)
			}
		}
	}
}
