package agent_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
)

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
	s.envelope.Leave = envelope.Leave{Delay: envelope.Duration(2 * patience), Drain: envelope.Duration(2 * time.Second)}
	r.serves(s.write())
	if code := r.dismiss(); code != http.StatusConflict {
		t.Errorf("an agent that is not stopping answers a dismissal with %d", code)
	}

	r.terminate()
	r.inState(envelope.NodeDraining, "")
	r.wantCode("/readyz", http.StatusServiceUnavailable)
	// It stays open, so only the envelope's limit ends the drain.
	wantBackend(t, dial(t, peer, address), "echo")
	dismissed := time.Now()
	if code := r.dismiss(); code != http.StatusAccepted {
		t.Errorf("a leaving agent answers a dismissal with %d", code)
	}
	check(t, r.wait())
	if time.Since(dismissed) >= patience {
		t.Error("the agent sat out its delay, or its whole drain timeout")
	}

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
