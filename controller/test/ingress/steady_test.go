package ingress_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// reconciles counts those of all ingresses, in all of this process's controllers.
func (w world) reconciles() int {
	w.T.Helper()
	counts, err := fixture.Reconciles()
	w.Must(err)
	return counts["tailnetingress"]
}

// announcements counts the events that were emitted. The API server would merge repeated ones.
func (w world) announcements() (total int) {
	for line := range strings.Lines(w.Log()) {
		if strings.Contains(line, " namespace="+w.Name+" ") && strings.Contains(line, " message=") {
			total++
		}
	}
	return total
}

func TestOnceConvergedNothingIsWritten(t *testing.T) {
	w := alone(t, `defaults: {tls: {issuerRef: {name: ca}}}`)
	w.installCertManager()
	declare := func() []plan.Ref {
		return []plan.Ref{
			w.declare("web", ownTLS, `resources: {requests: {cpu: "0.5"}}, `, verified), w.declare("issued", plaintext),
			w.declare("db", "replicas: 2, ", tcp),
			w.declare("waiting", `tls: {secretName: none}, `, plaintext),
			w.declare("denied", `tag: "tag:fabric", `, tcp),
		}
	}
	all := declare()
	w.issue(all[1], "Issuer/ca")
	w.Ready(all[:3]...)
	w.Condition(all[3], "Ready=False/TLSSecretMissing")
	w.Condition(all[4], "Ready=False/TagDenied")
	var writes int
	w.Until("the writes have ended", func() bool {
		writes = len(w.OwnWrites())
		w.Polls(2)
		return writes == len(w.OwnWrites())
	})
	announced := w.announcements()
	if announced < len(all) {
		t.Fatalf("only %d events were counted", announced)
	}
	w.Headscale.ResetCalls()
	quiet := func(after string) {
		t.Helper()
		for _, write := range w.OwnWrites()[writes:] {
			t.Errorf("after %s: %s %s", after, write, write.Body)
		}
		writes = len(w.OwnWrites())
		equal(w, "the calls to Headscale besides polls, after "+after,
			slices.DeleteFunc(w.Headscale.Calls(), func(call tailnet.Call) bool {
				return call.Method == http.MethodGet && call.Path != keysPath && call.Path != "/health" ||
					call.Path == "/api/v1/policy/check"
			}), nil)
		equal(w, "the events after "+after, w.announcements(), announced)
	}

	for i, target := 0, w.reconciles()+100; i < 100 || w.reconciles() < target; i++ {
		w.poke(all[i%len(all)])
	}
	declare()
	w.CreateTailnet(`defaults: {tls: {issuerRef: {name: ca}}}`)
	w.Polls(2)
	quiet("100 reconciles, and the same manifests again")

	w.RestartController(t)
	w.Polls(3)
	quiet("a restart")
	for _, ref := range all[:3] {
		w.started(ref, 1)
	}
}

func TestATailnetThatIsGoneOrNeverWasCostsNothing(t *testing.T) {
	w := alone(t, "")
	stray := w.declare("stray", tcp)
	w.Patch(stray, `tailnetRef: {name: $W-missing}`)
	w.Condition(stray, "Ready=False/NoTailnet")
	for _, ref := range []plan.Ref{stray, w.Tailnet()} {
		w.Delete(ref)
		w.Gone(ref)
	}
	w.Must(fixture.AwaitIdle())
}

func TestAControllerThatIsBehindPutsNoOlderSpecBack(t *testing.T) {
	w := alone(t, "")
	h := w.recordHistory()
	db := w.declare("db", tcp)
	// The rival shows that it is at work by reading this one's Secret.
	w.Ready(w.declare("web", ownTLS, plaintext), db)
	rival := w.StartRival(t, "/namespaces/"+w.Name+"/", "tailnetingresses")
	w.Until("the rival is at work", func() bool { return rival.Reads() > 0 })
	defer rival.Lag()()

	w.Patch(db, `exposes: [{name: db, port: 5432, backend: {service: newer, port: 5432}}]`)
	w.Ready(db)
	reads := rival.Reads()
	w.Until("the rival has had second thoughts", func() bool { return rival.Reads() > reads+3 })
	var newer []bool
	for _, event := range h.of(db) {
		if files, ok := event.Object.(*corev1.ConfigMap); ok {
			newer = append(newer, strings.Contains(files.Data[plan.KeyEnvelope], "newer"))
		}
	}
	equal(w, "whether each envelope was the newer one", newer, []bool{false, true})
}
