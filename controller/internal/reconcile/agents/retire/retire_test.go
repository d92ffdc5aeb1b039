package retire

import (
	"slices"
	"testing"

	"github.com/tailmoor/tailmoor/envelope"
)

var (
	plaintext  = envelope.Markers{ConfigProtocol: "http-v2", HTTPConfig: "a", TLSSource: "Issuer/ca"}
	verified   = envelope.Markers{ConfigProtocol: "http-v2", HTTPConfig: "b", TLSSource: "Issuer/ca"}
	unresolved = envelope.Markers{ConfigProtocol: "http-v2", HTTPConfig: "a"}

	otherVersion = envelope.Markers{ConfigProtocol: "http-v1", HTTPConfig: "a", TLSSource: "Issuer/ca"}
	otherSource  = envelope.Markers{ConfigProtocol: "http-v2", HTTPConfig: "a", TLSSource: "Issuer/b"}
)

func TestWhichMarkersRetireARunningAgent(t *testing.T) {
	for name, tc := range map[string]struct {
		have, wanted envelope.Markers
		want         Step
	}{
		"the same":                      {plaintext, plaintext, Serve},
		"none on an L4 ingress":         {envelope.Markers{}, envelope.Markers{}, Serve},
		"another configuration":         {plaintext, verified, ScaleDown},
		"another version":               {otherVersion, plaintext, ScaleDown},
		"another source":                {otherSource, plaintext, ScaleDown},
		"a missing marker":              {unresolved, plaintext, ScaleDown},
		"surplus markers":               {plaintext, envelope.Markers{}, ScaleDown},
		"an unresolved source":          {plaintext, unresolved, Serve},
		"unresolved and missing":        {unresolved, unresolved, ScaleDown},
		"unresolved and another config": {verified, unresolved, ScaleDown},
	} {
		if got := Next(State{Running: true, Have: tc.have, Wanted: tc.wanted}); got != tc.want {
			t.Errorf("%s: %s, want %s", name, got, tc.want)
		}
	}
}

// pass plays one reconciliation in a world that gives the same answers throughout.
func pass(s State, drained, dependencies bool, installs envelope.Markers) []Step {
	var steps []Step
	for len(steps) < 10 {
		step := Next(s)
		steps = append(steps, step)
		switch step {
		case ScaleDown:
			s.Running = false
		case CheckDrained:
			s.Drained = AnswerOf(drained)
		case CheckDependencies:
			s.Dependencies = AnswerOf(dependencies)
		case Install:
			s.Installed = true
			s.Have = installs
		case Restore:
			s.Running = true
		default:
			return steps
		}
	}
	return steps
}

func TestTheOrderOfARetirement(t *testing.T) {
	old := State{Running: true, Have: plaintext, Wanted: verified}
	reverted := State{Have: plaintext, Wanted: plaintext}
	for name, tc := range map[string]struct{ got, want []Step }{
		"all is well": {
			pass(old, true, true, verified),
			[]Step{ScaleDown, CheckDrained, CheckDependencies, Install, Restore, Serve},
		},
		"a Pod is left": {
			pass(old, false, true, verified),
			[]Step{ScaleDown, CheckDrained, Wait},
		},
		"a dependency is missing": {
			pass(old, true, false, verified),
			[]Step{ScaleDown, CheckDrained, CheckDependencies, Wait},
		},
		"the install is undone": {
			pass(old, true, true, plaintext),
			[]Step{ScaleDown, CheckDrained, CheckDependencies, Install, Wait},
		},
		"reverted midway": {
			pass(reverted, true, true, plaintext),
			[]Step{CheckDrained, CheckDependencies, Install, Restore, Serve},
		},
		"reverted, a Pod left": {
			pass(reverted, false, true, plaintext),
			[]Step{CheckDrained, Wait},
		},
	} {
		if !slices.Equal(tc.got, tc.want) {
			t.Errorf("%s: %v, want %v", name, tc.got, tc.want)
		}
	}
}
