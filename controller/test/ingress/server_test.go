package ingress_test

import (
	"testing"

	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// With apiUrl, Headscale answers the controller whatever server says.
func TestAMistypedServerBesideAnAPIURLCostsNoNode(t *testing.T) {
	w := parallel(t, "")
	w.Patch(w.Tailnet(), `apiUrl: `+w.Headscale.URL)
	db := w.serve("db", tcp)
	old := w.node(db)

	const mistyped = "https://headscale.invalid"
	w.Patch(w.Tailnet(), `server: `+mistyped)
	w.Until("the agent has the mistyped server", func() bool {
		running := w.Node.Envelope(db)
		return running != nil && running.Node.Server == mistyped
	})
	w.Polls(2)
	w.inHeadscale(1, old.ID)

	w.Patch(w.Tailnet(), `server: `+w.Headscale.URL)
	w.Ready(db)
	w.inHeadscale(1, old.ID)
	equal(w, "the node in the status", w.status(db).NodeID, old.ID)

	next := w.NewHeadscale(tailnet.Options{})
	w.SetConfigMap(fixture.Namespace, w.Name+"-ca", "ca.crt", string(w.Headscale.CAPEM)+string(next.CAPEM))
	w.SetSecret(fixture.Namespace, w.Name+"-next", map[string]string{"apiKey": next.APIKey})
	w.Headscale = next
	// Ids repeat between servers, and this node takes the old one.
	foreign := w.device("tag:fabric", "other")
	w.Patch(w.Tailnet(), `{server: "`+next.URL+`", apiUrl: "`+next.URL+`", apiSecretRef: {name: $W-next}}`)
	w.inHeadscale(2, foreign.ID, w.rejoined(db, old).ID)
}

func TestASlashAfterTheServerCostsNoNode(t *testing.T) {
	w := parallel(t, "")
	db := w.serve("db", tcp)
	old := w.node(db)
	w.Patch(w.Tailnet(), `server: `+w.Headscale.URL+"/")
	w.Until("the agent has the new spelling", func() bool {
		running := w.Node.Envelope(db)
		return running != nil && running.Node.Server == w.Headscale.URL+"/"
	})
	w.Ready(db)
	w.inHeadscale(1, old.ID)
}
