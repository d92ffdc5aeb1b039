package agent_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
)

// slack is what a busy machine may add to a promised time.
const slack = 3 * time.Second

func (r *running) dismiss() int {
	r.t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}
	response := must(client.Post("http://"+r.address+envelope.DismissPath, "", nil))(r.t)
	defer response.Body.Close()
	return response.StatusCode
}

func TestALeavingAgentServesOnUntilItIsDismissedOrItsDelayEnds(t *testing.T) {
	s := newSite(t, tcpTarget("echo", 7, lineBackend(t, "echo")))
	r := s.start()
	peer := s.peer("alice")
	address := r.reach(peer, 7)
	s.envelope.Leave = envelope.Leave{Delay: envelope.Duration(2 * patience)}
	r.serves(s.write())
	if code := r.dismiss(); code != http.StatusConflict {
		t.Errorf("an agent that is not stopping answers a dismissal with %d", code)
	}

	r.terminate()
	r.inState(envelope.NodeDraining, "")
	r.wantCode("/readyz", http.StatusServiceUnavailable)
	stream := dial(t, peer, address)
	wantBackend(t, stream, "echo")
	dismissed := time.Now()
	if code := r.dismiss(); code != http.StatusAccepted {
		t.Errorf("a leaving agent answers a dismissal with %d", code)
	}
	if _, err := stream.Read(make([]byte, 1)); err == nil || time.Since(dismissed) > 2*time.Second+slack {
		t.Errorf("the open stream got %v after %s", err, time.Since(dismissed))
	}
	check(t, r.wait())
	t.Logf("the agent stopped %s after its dismissal", time.Since(dismissed))

	const delay = 300 * time.Millisecond
	s.envelope.Leave.Delay = envelope.Duration(delay)
	s.write()
	r = s.start()
	r.ready()
	told := time.Now()
	r.stop()
	if time.Since(told) < delay {
		t.Errorf("the agent stopped after %s", time.Since(told))
	}
}

func TestAShortDrainBoundsTheOutageOfARestartWithAnOpenStream(t *testing.T) {
	s := echoSite(t)
	s.envelope.Leave.Drain = envelope.Duration(time.Second)
	s.write()
	r := s.start()
	peer := s.peer("alice")
	wantBackend(t, dial(t, peer, r.reach(peer, 7)), "echo")
	told := time.Now()
	r.stop()
	stopped := time.Since(told)
	s.start().reach(peer, 7)
	t.Logf("it stopped after %s, and answered again after %s", stopped, time.Since(told))
	if stopped > 2*time.Second+slack {
		t.Errorf("the stream held the agent for %s", stopped)
	}
}
