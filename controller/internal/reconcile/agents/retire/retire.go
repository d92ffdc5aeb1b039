package retire

import "github.com/tailmoor/tailmoor/envelope"

// State is what a reconciliation knows so far.
type State struct {
	// Wanted are the planned markers. An empty TLSSource beside an HTTPConfig
	// means that the source can't be resolved just now.
	Wanted envelope.Markers
	// Running means that there is a Deployment, and that it is not at zero.
	Running bool
	// Have are the markers of its Pod template.
	Have envelope.Markers
	// Drained means that the Deployment and its ReplicaSets have observed
	// zero, and that an uncached list shows no Pod.
	Drained Answer
	// Dependencies means that all that the successor needs is there.
	Dependencies Answer
	// Installed means that this reconciliation has put the envelope and template in place.
	Installed bool
}

// Answer is the outcome of a check that is made only when a step asks for it.
type Answer int

// The answers.
const (
	Unasked Answer = iota
	Yes
	No
)

// AnswerOf turns the outcome of a check into an Answer.
func AnswerOf(ok bool) Answer {
	if ok {
		return Yes
	}
	return No
}

// Step is what to do next.
type Step string

// The steps, in the order of a retirement.
const (
	// ScaleDown sets the replicas to zero.
	ScaleDown Step = "ScaleDown"
	// CheckDrained answers State.Drained.
	CheckDrained Step = "CheckDrained"
	// CheckDependencies answers State.Dependencies.
	CheckDependencies Step = "CheckDependencies"
	// Wait ends the reconciliation at zero.
	Wait Step = "Wait"
	// Install writes the envelope and the template, with no replicas.
	Install Step = "Install"
	// Restore brings the replicas back.
	Restore Step = "Restore"
	// Serve ends the reconciliation with a Deployment that may be updated in place.
	Serve Step = "Serve"
)

// Next returns the step that follows from s.
func Next(s State) Step {
	switch {
	case s.Running && Outdated(s.Have, s.Wanted):
		return ScaleDown
	case s.Running:
		return Serve
	case s.Drained == Unasked:
		return CheckDrained
	case s.Drained == No:
		return Wait
	case s.Dependencies == Unasked:
		return CheckDependencies
	case s.Dependencies == No:
		return Wait
	case !s.Installed:
		return Install
	case Outdated(s.Have, s.Wanted):
		// Something, such as a webhook, has changed what was installed.
		return Wait
	}
	return Restore
}

// Outdated reports whether a marker is missing, surplus or different.
func Outdated(have, wanted envelope.Markers) bool {
	if wanted.HTTPConfig != "" && wanted.TLSSource == "" {
		if have.TLSSource == "" {
			return true
		}
		wanted.TLSSource = have.TLSSource
	}
	return have != wanted
}
