package agent_test

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/controller/test/headscale"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

func echoSite(t *testing.T) *site { return newSite(t, tcpTarget("echo", 7, lineBackend(t, "echo"))) }

func (s *site) wantServed(r *running) {
	s.t.Helper()
	peer := s.peer("alice")
	conn := dial(s.t, peer, r.reach(peer, 7))
	defer conn.Close()
	wantBackend(s.t, conn, "echo")
}

func wantSameNode(t *testing.T, got, want envelope.NodeStatus) {
	t.Helper()
	if got.ID == "" || got.ID != want.ID || got.Name != want.Name || !slices.Equal(got.Addresses, want.Addresses) {
		t.Fatalf("the node is %+v, want %+v", got, want)
	}
}

func (s *site) usedKeys() (count int) {
	for _, key := range must(s.tn.Client.PreAuthKeys(s.t.Context()))(s.t) {
		if key.Used {
			count++
		}
	}
	return count
}

func TestARestartedAgentIsTheSameNode(t *testing.T) {
	s := echoSite(t)
	r := s.start()
	first := r.ready().Node
	for restart := range 10 {
		r.stop()
		switch restart { // At first, the spent key stays.
		case 3:
			s.removeKey()
		case 5:
			s.setKey("hskey-auth-that-nobody-knows")
		case 7:
			s.newKey()
		}
		r = s.start()
		wantSameNode(t, r.ready().Node, first)
	}
	if nodes, keys := s.agentNodes(), s.usedKeys(); nodes != 1 || keys != 1 {
		t.Errorf("%d nodes and %d used keys, want one of each", nodes, keys)
	}
	s.wantServed(r)
}

func TestANewHostnameRenamesTheSameNode(t *testing.T) {
	s := echoSite(t)
	r := s.start()
	want := r.ready().Node
	r.stop()
	s.removeKey()
	s.envelope.Node.Hostname = "renamed"
	s.write()

	r = s.start()
	eventually(t, "Headscale has the new name", func() bool {
		return slices.ContainsFunc(must(s.tn.Client.Nodes(t.Context()))(t), func(node headscale.Node) bool {
			return node.ID == want.ID && node.GivenName == "renamed"
		})
	})
	if got := r.ready().Node; got.ID != want.ID || !slices.Equal(got.Addresses, want.Addresses) {
		t.Errorf("the node is %+v, and was %+v", got, want)
	}
	s.wantServed(r)
}

func TestASecondAgentWaitsForTheFirstOnesState(t *testing.T) {
	s := echoSite(t)
	first := s.start()
	node := first.ready().Node
	second := s.start()
	second.inState(envelope.NodeWaitingForLease, "another process holds")
	second.wantCode("/healthz", http.StatusOK)
	second.wantCode("/readyz", http.StatusServiceUnavailable)
	s.start().stop() // A waiting agent stops cleanly.
	s.wantServed(first)
	second.inState(envelope.NodeWaitingForLease, "")

	first.stop()
	wantSameNode(t, second.ready().Node, node)
}

func TestAnAgentWaitsForAGoodKey(t *testing.T) {
	s := echoSite(t)
	s.removeKey()
	r := s.start()
	r.inState(envelope.NodeNeedsKey, "no such file")
	r.wantCode("/healthz", http.StatusOK)
	r.wantCode("/readyz", http.StatusServiceUnavailable)

	expired := must(s.tn.Client.CreatePreAuthKey(t.Context(), headscale.PreAuthKeyRequest{
		Tags: []string{webTag}, Expiration: time.Now().Add(time.Hour),
	}))(t)
	check(t, s.tn.Client.ExpirePreAuthKey(t.Context(), expired.ID))
	s.setKey(expired.Secret)
	r.inState(envelope.NodeNeedsKey, "authkey expired")

	key := must(s.tn.TaggedKey(t.Context(), webTag))(t)
	s.keys = append(s.keys, key)
	s.project("key", map[string][]byte{"authkey": []byte("\ufeff# for web\r\n" + key + "\r\n")})
	s.wantServed(r)
}

func TestAnExpiredNodeJoinsAnewWithANewKey(t *testing.T) {
	s := echoSite(t)
	r := s.start()
	old := r.ready().Node
	check(t, s.tn.ExpireNode(t.Context(), old.ID))
	wantText(t, r.inState(envelope.NodeNeedsKey, "already used").Node.Message, "the saved identity is refused")
	r.wantCode("/readyz", http.StatusServiceUnavailable)

	s.newKey()
	renewed := r.ready().Node
	if renewed.ID == old.ID {
		t.Errorf("the node still has id %s", old.ID)
	}
	s.wantServed(r)
	r.stop()
	wantSameNode(t, s.start().ready().Node, renewed)
}

// savedKeys returns the private keys that make up the saved identity.
func (s *site) savedKeys() (keys []string) {
	var saved struct{ Entries map[string][]byte }
	check(s.t, json.Unmarshal(must(os.ReadFile(filepath.Join(s.dir, "state", "state.json")))(s.t), &saved))
	for _, entry := range saved.Entries {
		keys = append(keys, regexp.MustCompile(`privkey:\w+`).FindAllString(string(entry), -1)...)
	}
	slices.Sort(keys)
	if len(keys) < 2 {
		s.t.Fatal("the state lacks the machine key or the node key")
	}
	return keys
}

func TestADeletedNodeRegainsItsNameWithANewKey(t *testing.T) {
	s := echoSite(t)
	r := s.start()
	old := r.ready().Node
	r.stop()
	check(t, s.tn.Client.DeleteNode(t.Context(), old.ID))
	saved := s.savedKeys()

	r = s.start()
	r.inState(envelope.NodeNeedsKey, "already used")
	if !slices.Equal(s.savedKeys(), saved) {
		t.Error("the saved identity was replaced by one that never joined")
	}
	s.newKey()
	if node := r.ready().Node; node.ID == old.ID || node.Name != old.Name {
		t.Errorf("the node is %+v, and was %+v", node, old)
	}
}

func TestStateOfAnotherRegistrationOrServerIsDiscarded(t *testing.T) {
	s := echoSite(t)
	r := s.start()
	old := r.ready().Node
	r.stop()

	s.envelope.Node.Registration = "second"
	s.write()
	r = s.start()
	r.inState(envelope.NodeNeedsKey, "there is no saved identity")
	s.newKey()
	if node := r.ready().Node; node.ID == old.ID || node.Registration != "second" {
		t.Errorf("the node is %+v, and was %+v", node, old)
	}
	r.stop()

	s.envelope.Node.Server = tailnet.New(t, tailnet.Options{}).URL
	s.write()
	s.removeKey()
	s.start().inState(envelope.NodeNeedsKey, "there is no saved identity")
}

func TestAControlOutageCostsNeitherHealthNorIdentity(t *testing.T) {
	s := echoSite(t)
	peer := s.peer("alice")
	check(t, s.tn.Stop())
	r := s.start()
	r.inState(envelope.NodeConnecting, "cannot reach")
	r.wantCode("/healthz", http.StatusOK)
	check(t, s.tn.Resume(t.Context()))
	node := r.ready().Node
	address := r.reach(peer, 7)
	s.newKey() // which would make a new node, were it used

	check(t, s.tn.Stop())
	r.await("the outage shows", func(s envelope.Status) bool { return !s.Node.ControlConnected })
	r.wantCode("/readyz", http.StatusOK)
	conn := dial(t, peer, address)
	wantBackend(t, conn, "echo")
	conn.Close()

	r.stop()
	r = s.start()
	r.inState(envelope.NodeConnecting, "cannot reach")
	check(t, s.tn.Resume(t.Context()))
	wantSameNode(t, r.ready().Node, node)
	if s.agentNodes() != 1 {
		t.Error("the outage has made a second node")
	}
}

func TestAnEphemeralAgentLogsOutAndKeepsNothing(t *testing.T) {
	s := echoSite(t)
	s.setKey(must(s.tn.Client.CreatePreAuthKey(t.Context(), headscale.PreAuthKeyRequest{
		Tags: []string{webTag}, Expiration: time.Now().Add(time.Hour), Ephemeral: true, Reusable: true,
	}))(t).Secret)
	s.envelope.Node.Ephemeral = true
	s.envelope.Node.State = envelope.State{}
	s.write()
	r := s.start()
	r.ready()
	if s.agentNodes() != 1 {
		t.Fatal("the node is not listed")
	}
	r.stop()
	eventually(t, "the node is gone", func() bool { return s.agentNodes() == 0 })
}
