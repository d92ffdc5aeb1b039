package ingress_test

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// A saboteur gives each of its ingresses one fault, at one step.
type saboteur struct {
	w     world
	step  func(fixture.Write) string
	steps []string
	// fatal has nothing more written for an ingress after its fault. To the
	// ingress that is a crash, and one restart then serves them all.
	fatal bool
	refs  []plan.Ref

	mu      sync.Mutex
	pending map[string]bool
}

var (
	fates = map[string]fixture.Fate{"before": fixture.Fail, "after": fixture.LoseAnswer}
	// victim is an ingress's name: its step, and when at that step it is hit.
	victim = regexp.MustCompile(`at-([a-z]+)-(before|after)`)
)

func (w world) saboteur(step func(fixture.Write) string, steps []string, fatal bool) *saboteur {
	s := &saboteur{w: w, step: step, steps: steps, fatal: fatal, pending: map[string]bool{}}
	for _, step := range steps {
		for when := range fates {
			name := "at-" + step + "-" + when
			s.refs = append(s.refs, w.Ingress(name))
			s.pending[name] = true
		}
	}
	return s
}

func (s *saboteur) decide(write fixture.Write) fixture.Fate {
	subject := write.Path
	if write.Method == http.MethodPost {
		subject = string(write.Body)
	}
	match := victim.FindStringSubmatch(subject)
	if match == nil || !strings.Contains(subject, s.w.Name) {
		return fixture.Pass
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch name, step := match[0], s.step(write); {
	case !s.pending[name] && s.fatal:
		return fixture.Fail
	case !slices.Contains(s.steps, step):
		s.w.T.Errorf("%s is a write that no fault is tried at", write)
	case s.pending[name] && step == match[1]:
		delete(s.pending, name)
		return fates[match[2]]
	}
	return fixture.Pass
}

// strike calls start for each ingress, and returns when each has had its fault.
func (s *saboteur) strike(start func(plan.Ref)) (lift func()) {
	s.w.T.Helper()
	lift = s.w.Intercept(s.decide)
	s.w.T.Cleanup(lift)
	for _, ref := range s.refs {
		start(ref)
	}
	s.w.Eventually("each fault has struck", func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if len(s.pending) > 0 {
			return fmt.Errorf("these have not: %v", slices.Sorted(maps.Keys(s.pending)))
		}
		return nil
	})
	return lift
}

var retirementSteps = []string{"scale", "status", "envelope", "template", "restore", "stamp"}

func retirementStep(write fixture.Write) string {
	has := func(text string) bool { return bytes.Contains(write.Body, []byte(text)) }
	switch in := func(text string) bool { return strings.Contains(write.Path, text) }; {
	case strings.HasSuffix(write.Path, "/status"):
		return "status"
	case in("/pods/"):
		return "stamp"
	case in("/configmaps/ingress-"):
		return "envelope"
	case !in("/deployments/"):
		return ""
	case !has(`"template"`):
		return "scale"
	case has(`"replicas":0`):
		return "template"
	}
	return "restore"
}

func retireUnderFaults(w world, crash bool) {
	h := w.recordHistory()
	s := w.saboteur(retirementStep, retirementSteps, crash)
	for _, ref := range s.refs {
		w.declare(ref.Name, ownTLS, plaintext)
	}
	w.Ready(s.refs...)
	lift := s.strike(func(ref plan.Ref) { w.Patch(ref, spec(verified)) })
	if crash {
		w.StopController(w.T)
		lift()
		w.StartController()
	}
	for _, ref := range s.refs {
		w.Ready(ref)
		h.retired(ref)
		w.started(ref, 2)
	}
	equal(w, "the keys minted", w.minted(), len(s.refs))
}

func TestARetirementSurvivesAFailureOrLostAnswerAtEachWrite(t *testing.T) {
	retireUnderFaults(parallel(t, ""), false)
}

func TestARetirementSurvivesACrashAtEachWrite(t *testing.T) {
	retireUnderFaults(alone(t, ""), true)
}

var creationSteps = []string{
	"finalizer", "secret", "account", "network", "state", "role", "binding",
	"intent", "minted", "deliver", "envelope", "deployment", "status", "stamp", "joined",
}

func creationStep(write fixture.Write) string {
	has := func(text string) bool { return bytes.Contains(write.Body, []byte(text)) }
	switch path := write.Path; {
	case strings.HasSuffix(path, "/status"):
		return "status"
	case strings.HasSuffix(path, "-state"):
		return "state"
	case strings.HasSuffix(path, "-key") && has(`"authkey-`):
		return "deliver"
	case strings.Contains(path, fixture.Namespace) && has(`"machineKey"`):
		return "joined"
	case strings.Contains(path, fixture.Namespace) && has(`"prefix"`):
		return "minted"
	case strings.Contains(path, fixture.Namespace):
		return "intent"
	}
	segments := strings.Split(write.Path, "/")
	return map[string]string{
		"tailnetingresses": "finalizer",
		"secrets":          "secret",
		"serviceaccounts":  "account",
		"networkpolicies":  "network",
		"roles":            "role",
		"rolebindings":     "binding",
		"configmaps":       "envelope",
		"deployments":      "deployment",
		"pods":             "stamp",
	}[segments[len(segments)-2]]
}

func TestNothingIsLeftOfAnIngressDeletedAfterACrashAtAnyStep(t *testing.T) {
	w := alone(t, "")
	s := w.saboteur(creationStep, creationSteps, true)
	lift := s.strike(func(ref plan.Ref) { w.declare(ref.Name, tcp) })
	w.StopController(t)
	foreign := w.device("tag:fabric", w.expand("$W-at-joined-after"))
	lift()
	for _, ref := range s.refs {
		w.Delete(ref)
	}
	w.StartController()
	for _, ref := range s.refs {
		w.Gone(ref)
		w.bare(ref)
	}
	w.inHeadscale(1, foreign.ID)
}

func TestCreationSurvivesAFailureAtEachWriteOfTheKey(t *testing.T) {
	w := parallel(t, "")
	s := w.saboteur(creationStep, []string{"intent", "minted", "deliver", "joined"}, false)
	s.steps = creationSteps
	s.strike(func(ref plan.Ref) { w.declare(ref.Name, tcp) })
	var nodes []string
	for _, ref := range s.refs {
		w.Ready(ref)
		nodes = append(nodes, w.status(ref).NodeID)
	}
	w.inHeadscale(len(nodes), nodes...)
}

func TestAKeyWhoseAnswerWasLostIsExpired(t *testing.T) {
	w := parallel(t, "")
	lift := w.Headscale.Inject(tailnet.Fault{Method: http.MethodPost, Path: keysPath, AfterEffect: true})
	defer lift()
	kept := w.declare("kept", tcp)
	dropped := w.declare("dropped", tcp)
	w.Condition(kept, "Ready=False/ApiUnreachable")
	w.Condition(dropped, "Ready=False/ApiUnreachable")
	w.Delete(dropped)
	lift()
	w.Gone(dropped)
	w.bare(dropped)
	w.Ready(kept)
	w.inHeadscale(1, w.status(kept).NodeID)
}

func TestDeletionSurvivesLostAnswers(t *testing.T) {
	w := parallel(t, "")
	db := w.serve("db", tcp)
	// The client itself tries three times.
	w.Headscale.Inject(tailnet.Fault{Method: http.MethodPost, Path: keysPath + "/expire", AfterEffect: true, Times: 3})
	w.Headscale.Inject(tailnet.Fault{Method: http.MethodDelete, Path: "/api/v1/node/*", AfterEffect: true, Times: 1})
	tries := map[string]int{}
	t.Cleanup(w.Intercept(func(write fixture.Write) fixture.Fate {
		if write.Method != http.MethodDelete || !strings.Contains(write.Path, w.Name) {
			return fixture.Pass
		}
		tries[write.Path]++
		return map[int]fixture.Fate{1: fixture.Fail, 2: fixture.LoseAnswer}[tries[write.Path]]
	}))
	w.Delete(db)
	w.Gone(db)
	w.bare(db)
	w.inHeadscale(0)
}
