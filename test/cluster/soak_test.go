//go:build e2e

package cluster_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/test/cluster"
)

const (
	// recoveryLimit is asserted only in the full form, which is for an otherwise idle machine.
	recoveryLimit = time.Minute
	fullRotations = 100
	fewRotations  = 3
)

// A stage is faults that happen together, and what they may cost.
type stage struct {
	name   string
	rounds int
	faults []fault
	// Requests through an exposed agent may fail, and it may get a new Pod. No other may.
	exposed []*agent
	// renewed end each round as a new node. Every other agent keeps its own.
	renewed []*agent
}

// fullStages end with the API server's outage. The kubelet and kube-proxy back off for a minute or
// more after it, which would be charged to the next fault.
func (f *fixture) fullStages(r *rotor, random *rand.Rand) []stage {
	spares := []*agent{f.spareIngress, f.spareEgress}
	stages := []stage{
		{name: "Headscale restarts", rounds: 3, faults: []fault{f.restartHeadscale}},
		{name: "Headscale is cut off for 2 minutes", rounds: 1, exposed: spares, renewed: []*agent{f.spareEgress},
			faults: []fault{f.cutOffHeadscale(2*time.Minute, inTurn(f.startWithoutHeadscale, r.rotate(fewRotations)))}},
		{name: "The controller is killed", rounds: 3, faults: []fault{f.killController}},
		{name: "100 rotations", rounds: 1, faults: []fault{r.rotate(fullRotations), f.rotateKeys(fullRotations)}},
		{name: "A backend restarts", rounds: 2, exposed: []*agent{f.spareIngress}, faults: []fault{f.restartBackend}},
		{name: "Nodes are deleted", rounds: 1, exposed: spares, renewed: spares,
			faults: []fault{f.loseNode(f.spareIngress, false), f.loseNode(f.spareEgress, false)}},
		{name: "Nodes are expired", rounds: 1, exposed: spares, renewed: spares,
			faults: []fault{f.loseNode(f.spareIngress, true), f.loseNode(f.spareEgress, true)}},
	}
	random.Shuffle(len(stages), func(i, j int) { stages[i], stages[j] = stages[j], stages[i] })
	return append(stages, stage{
		name:   "The API server is down for 45 s",
		rounds: 1,
		faults: []fault{f.restartAPIServer(45 * time.Second)},
	})
}

// shortStages have every kind of fault once, briefly, and together where one does not hide another.
// No other test may run while the controller and the API server are taken away.
func (f *fixture) shortStages(r *rotor, random *rand.Rand) (alone, beside []stage) {
	spares, expire := []*agent{f.spareIngress, f.spareEgress}, random.IntN(2) == 0
	alone = []stage{
		{name: "Controller, API server and Headscale restart", rounds: 1,
			faults: []fault{inTurn(f.killController, f.restartAPIServer(0)), f.restartHeadscale}},
	}
	return alone, []stage{
		{
			name:    "Headscale is cut off and a backend restarts",
			rounds:  1,
			exposed: spares,
			renewed: []*agent{f.spareEgress},
			faults:  []fault{f.cutOffHeadscale(0, f.startWithoutHeadscale), r.rotate(fewRotations), f.restartBackend},
		},
		{name: "Nodes are lost and keys rotate", rounds: 1, exposed: spares, renewed: spares,
			faults: []fault{
				f.loseNode(f.spareIngress, expire), f.loseNode(f.spareEgress, !expire), f.rotateKeys(fewRotations),
			}},
	}
}

func TestFaultsUnderLoad(t *testing.T) {
	full := os.Getenv("SOAK") == "full"
	seed := soakSeed(t)
	f := newFixture(t, cluster.TailnetOptions{})
	r := newRotor(t, f.shop, fullRotations+fewRotations)
	s := &soak{
		fixture: f,
		flows:   append(f.shortFlows(t, r.roots), f.longFlows(t, r.roots)...),
		random:  rand.New(rand.NewPCG(seed, 0)),
	}
	defer func() {
		t.Logf("measured with SEED=%d, real Headscale: %t\n%s%s", seed, f.tn.Real, tableHead, &s.table)
	}()
	if full {
		s.run(t, f.fullStages(r, s.random), 50*time.Millisecond, recoveryLimit)
		return
	}
	const gap = 200 * time.Millisecond
	alone, beside := f.shortStages(r, s.random)
	s.run(t, alone, gap, cluster.Patience)
	t.Parallel()
	s.run(t, beside, gap, cluster.Patience)
}

const tableHead = `| Fault | Rounds | Requests | MiB | Failed | Failed at the agent or backend that was hit | ` +
	`Slowest request, s | Slowest recovery, s |
|---|---|---|---|---|---|---|---|
`

// A soak puts a fixture through stages, and keeps a row of figures for each.
type soak struct {
	*fixture
	flows  load
	random *rand.Rand
	table  strings.Builder
}

// run takes the stages in turn, while each flow leaves the gap between its requests.
func (s *soak) run(t *testing.T, stages []stage, gap, limit time.Duration) {
	t.Helper()
	defer s.flows.start(t, s.random.Uint64(), gap)()
	for _, st := range stages {
		// Each stage has its own source, so that -run can pick one and leave its chances as they were.
		source, finished := rand.New(rand.NewPCG(s.random.Uint64(), 0)), true
		t.Run(st.name, func(t *testing.T) {
			finished = false
			var slowest time.Duration
			for range st.rounds {
				slowest = max(slowest, s.endure(t, st, source))
			}
			sum := s.flows.take()
			fmt.Fprintf(&s.table, "| %s | %d | %d | %d | %d | %d | %.1f | %.1f |\n",
				st.name, st.rounds, sum.requests, sum.bytes>>20, sum.failed, sum.excused, sum.slowest.Seconds(),
				slowest.Seconds())
			if slowest > limit {
				t.Errorf("recovery took %s, over %s", slowest, limit)
			}
			finished = true
		})
		if !finished {
			t.FailNow() // The next stage would only meet the same ruin.
		}
	}
}

// soakSeed is SEED. Without that the short form always has the same, and the full form a new one.
func soakSeed(t *testing.T) uint64 {
	t.Helper()
	seed := uint64(1)
	if text := os.Getenv("SEED"); text != "" {
		var err error
		seed, err = strconv.ParseUint(text, 10, 64)
		if err != nil {
			t.Fatalf("SEED must be a whole number: %v", err)
		}
	} else if os.Getenv("SOAK") == "full" {
		seed = rand.Uint64N(1e6)
	}
	t.Logf("SEED=%d", seed)
	return seed
}

// endure runs one round of a stage, and returns the time from the end of its faults until all works.
func (s *soak) endure(t *testing.T, st stage, random *rand.Rand) time.Duration {
	t.Helper()
	before := s.awaitLives(t)
	s.flows.expose(t, func(a *agent) bool { return slices.Contains(st.exposed, a) })
	var running sync.WaitGroup
	for i, f := range st.faults {
		source := rand.New(rand.NewPCG(random.Uint64(), 0))
		running.Go(func() { t.Run(strconv.Itoa(i), func(t *testing.T) { f(t, source) }) })
	}
	running.Wait()

	ended := time.Now()
	s.awaitLives(t)
	s.flows.awaitAnswers(t)
	ready := time.Since(ended)
	s.admitGuest(t)
	after := s.awaitLives(t)
	recovery := time.Since(ended)
	t.Logf("all was ready after %.1f s, and a guest got in after %.1f s", ready.Seconds(), recovery.Seconds())

	s.flows.expose(t, func(*agent) bool { return false })
	for a, was := range before {
		if slices.Contains(st.exposed, a) {
			was.pod = after[a].pod // It may be new, but it has not crashed.
		}
		wantSamePod(t, was.pod, after[a].pod)
		if renewed := slices.Contains(st.renewed, a); renewed == (after[a].node == was.node) {
			t.Errorf("%s was the node %s and is %s; should it be new? %t", a, was.node, after[a].node, renewed)
		}
	}
	return recovery
}
