package ingress_test

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// device registers a node that is not the controller's, with a key of its own.
func (w world) device(tag, hostname string) *tailnet.Device {
	w.T.Helper()
	key, err := w.Headscale.TaggedKey(w.T.Context(), w.expand(tag))
	w.Must(err)
	device, err := w.Headscale.Register(w.T.Context(), tailnet.DeviceOptions{
		AuthKey:  key,
		Hostname: w.expand(hostname),
	})
	w.Must(err)
	return device
}

func TestTenRestartsKeepTheNodeAndNeedNoKey(t *testing.T) {
	w := parallel(t, "")
	db := w.serve("db", tcp)
	before := w.status(db)
	w.remove(&corev1.Secret{ObjectMeta: w.meta("ingress-db-key")})
	for i := range 10 {
		w.remove(w.pod(db))
		w.restarted(db, i+2)
	}
	after := w.status(db)
	equal(w, "the identity", append(after.TailnetIPs, after.NodeID, w.node(db).GivenName),
		append(before.TailnetIPs, before.NodeID, before.Hostname))
	w.inHeadscale(1, before.NodeID)
	equal(w, "the keys minted", w.minted(), 1)
}

func TestALostNodeIsReplacedAndRegainsItsName(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(w world, ref plan.Ref, id string){
		"deleted": func(w world, _ plan.Ref, id string) { w.Must(w.Headscale.Client.DeleteNode(w.T.Context(), id)) },
		"expired": func(w world, _ plan.Ref, id string) { w.Must(w.Headscale.ExpireNode(w.T.Context(), id)) },
		"retagged": func(w world, _ plan.Ref, id string) {
			w.Must(w.Headscale.SetTags(w.T.Context(), id, "tag:fabric"))
		},
		"its state lost": func(w world, ref plan.Ref, _ string) {
			w.remove(&corev1.Secret{ObjectMeta: w.meta("ingress-db-state")})
			w.remove(w.pod(ref))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := parallel(t, "")
			db := w.serve("db", tcp)
			old := w.node(db)
			lose(w, db, old.ID)
			node := w.rejoined(db, old)
			equal(w, "the name", node.GivenName, old.GivenName)
			w.inHeadscale(1, node.ID)
			equal(w, "the keys minted", w.minted(), 2)
			w.announced(db, "NodeReplaced")
			w.Until("the hosts file has the new address alone", func() bool {
				hosts := strings.Fields(w.ConfigMapEntry("$W-hosts", "hosts"))
				return slices.Contains(hosts, node.Addresses[0].String()) &&
					!slices.Contains(hosts, old.Addresses[0].String())
			})
		})
	}
}

func TestALostNodeThatCannotBeReplacedYetIsNotReady(t *testing.T) {
	w := parallel(t, "")
	db := w.serve("db", tcp)
	old := w.node(db)
	lift := w.Headscale.Inject(tailnet.Fault{Path: keysPath})
	defer lift()
	w.Must(w.Headscale.Client.DeleteNode(t.Context(), old.ID))
	w.Condition(db, "Registered=False/ApiUnreachable")
	w.Condition(db, "Ready=False")
	lift()
	w.rejoined(db, old)
}

func TestAFailedOrWrongReadingCostsNoNode(t *testing.T) {
	w := parallel(t, "")
	db := w.serve("db", tcp)
	node := w.node(db)
	lift := w.Headscale.Inject(tailnet.Fault{
		Method: http.MethodGet,
		Path:   "/api/v1/node",
		Status: http.StatusInternalServerError,
	})
	w.Condition(db, "TagKnown=True")
	w.Condition(w.Tailnet(), "ApiReachable=False")
	w.look(db)
	w.Ready(db)
	lift()
	w.Condition(w.Tailnet(), "ApiReachable=True")

	w.Headscale.Inject(tailnet.Fault{
		Method: http.MethodGet,
		Path:   "/api/v1/node",
		Status: http.StatusOK,
		Body:   `{"nodes":[]}`,
		Times:  1,
	})
	w.look(db)
	w.Ready(db)
	w.inHeadscale(1, node.ID)
	w.started(db, 1)
}

func TestAKeyThatExpiresBeforeUseIsReplaced(t *testing.T) {
	w := parallel(t, `authKeyLifetime: 1s`)
	web := w.declare("web", `tls: {secretName: late}, `, plaintext)
	w.Condition(web, "Ready=False/TLSSecretMissing")
	w.Until("the key has expired", func() bool { return w.minted() > 0 && len(w.Keys()) == 0 })
	w.Patch(w.Tailnet(), `authKeyLifetime: 1h`)
	w.Until("there is a new key", func() bool { return w.minted() > 1 })
	w.TLSSecret("late")
	w.Ready(web)
	w.inHeadscale(1, w.status(web).NodeID)
}

func TestANewTagIsANewNodeAndANewHostnameIsNot(t *testing.T) {
	w := parallel(t, "")
	db := w.serve("db", tcp)
	old := w.node(db)
	w.Patch(db, `tag: "tag:ingress-$W-next"`)
	node := w.rejoined(db, old)
	equal(w, "the node", append(node.Tags, node.GivenName), []string{w.expand("tag:ingress-$W-next"), old.GivenName})
	w.inHeadscale(1, node.ID)
	w.Until("the old tag has left the policy", func() bool { return !w.LivePolicy().DeclaresTag(old.Tags[0]) })

	w.Patch(db, `hostname: renamed`)
	w.Ready(db)
	equal(w, "the agent's hostname", w.Node.Envelope(db).Node.Hostname, "renamed")
	w.Until("Headscale has the new name", func() bool { return w.node(db).GivenName == "renamed" })
	w.inHeadscale(1, node.ID)
}

func TestANewServerIsJoinedAndAMistypedOneCostsNothing(t *testing.T) {
	w := parallel(t, "")
	db := w.serve("db", tcp)
	old, first := w.node(db), w.Headscale

	// A server that has stopped stands for a wrong address.
	next := w.NewHeadscale(tailnet.Options{})
	w.Must(next.Stop())
	w.SetConfigMap(fixture.Namespace, w.Name+"-ca", "ca.crt", string(first.CAPEM)+string(next.CAPEM))
	w.Patch(w.Tailnet(), `server: `+next.URL)
	w.Condition(db, "Ready=False/ApiUnreachable")
	w.Patch(w.Tailnet(), `server: `+first.URL)
	w.Ready(db)
	w.inHeadscale(1, old.ID)
	w.started(db, 1)

	// Ids repeat between servers: this one has those of our old node and key.
	w.Must(next.Resume(t.Context()))
	w.Headscale = next
	foreign := w.device("tag:fabric", "other")
	w.SetSecret(fixture.Namespace, w.Name+"-next", map[string]string{"apiKey": next.APIKey})
	w.Patch(w.Tailnet(), `{server: "`+next.URL+`", apiSecretRef: {name: $W-next}}`)
	node := w.rejoined(db, old)
	equal(w, "the agent's server", w.Node.Envelope(db).Node.Server, next.URL)
	w.inHeadscale(2, foreign.ID, node.ID)
}

func TestAnIngressMovesToAnotherTailnet(t *testing.T) {
	w := parallel(t, "")
	other := alone(t, "")
	h := w.recordHistory()
	web := w.serve("web", ownTLS, plaintext)
	w.Patch(web, `tailnetRef: {name: `+other.Name+`}`)
	w.Ready(web)
	h.retired(web)
	w.inHeadscale(0)
	status := w.status(web)
	other.inHeadscale(1, status.NodeID)
	equal(w, "the Tailnet in the status", status.Tailnet, other.Name)
}

func TestARenamedTailnetLeavesNoNodeBehind(t *testing.T) {
	w := parallel(t, "")
	db := w.serve("db", tcp)
	old := w.node(db)
	w.LoseTailnet()
	w.Apply(`
apiVersion: tsunaro.io/v1alpha1
kind: Tailnet
metadata: {name: $W-renamed}
spec:
  server: ` + w.Headscale.URL + `
  apiSecretRef: {name: $W-bootstrap}
  caConfigMapRef: {name: $W-ca, key: ca.crt}
  ingressTagTemplate: "tag:ingress-{namespace}-{name}"
  ingressHostnameTemplate: "{namespace}-{name}"
  trustedNamespaces: [$W]`)
	w.Patch(db, `tailnetRef: {name: $W-renamed}`)
	node := w.rejoined(db, old)
	equal(w, "the name", node.GivenName, old.GivenName)
	w.inHeadscale(1, node.ID)
}

func TestAForeignNodeOfTheSameNameAndTagIsUntouched(t *testing.T) {
	w := parallel(t, "")
	db := w.serve("db", tcp)
	old := w.node(db)
	foreign := w.device("tag:ingress-$W-db", "$W-db")
	w.inHeadscale(2, foreign.ID, old.ID)
	w.Must(w.Headscale.ExpireNode(t.Context(), old.ID))
	w.inHeadscale(2, foreign.ID, w.rejoined(db, old).ID)
	w.Delete(db)
	w.Gone(db)
	w.inHeadscale(1, foreign.ID)
}

func TestALyingOrHangingAgentHarmsNobodyElse(t *testing.T) {
	w := parallel(t, "")
	good := w.serve("good", tcp)
	theirs := w.node(good)
	w.Node.EditStatus(w.Ingress("liar"), func(s *envelope.Status) {
		s.Node.ID = theirs.ID
		s.Node.Name = theirs.Name
		s.Node.Addresses = []netip.Addr{theirs.Addresses[0]}
	})
	w.Node.EditStatus(w.Ingress("beggar"), func(s *envelope.Status) {
		s.Node.State = envelope.NodeNeedsKey
		s.Node.ID = theirs.ID
		s.Node.Message = "hskey-auth-abc-def " + strings.Repeat("long ", 20000)
	})
	lift := w.Node.Hang(w.Ingress("mute"))
	defer lift()
	liar := w.declare("liar", tcp)
	beggar := w.declare("beggar", tcp)
	mute := w.declare("mute", tcp)
	w.Ready(liar)
	status := w.status(liar)
	if status.NodeID == theirs.ID || slices.Contains(status.TailnetIPs, theirs.Addresses[0].String()) {
		t.Errorf("the agent's word is in the status: %+v", status)
	}
	w.Says(beggar, "Ready=False/Joining", "NeedsKey: [key] long")
	w.Says(mute, "Ready=False/Starting", "does not answer the controller")

	w.Patch(good, `exposes: [{name: db, port: 3306, backend: {service: db, port: 3306}}]`)
	w.Ready(good)
	equal(w, "the keys minted", w.minted(), 4)
	for _, ref := range []plan.Ref{liar, beggar, mute} {
		w.Delete(ref)
		w.Gone(ref)
	}
	w.inHeadscale(1, theirs.ID)
}

func TestNamingAMissingTailnetDoesNotShelterANode(t *testing.T) {
	w := parallel(t, "")
	db := w.serve("db", tcp)
	old := w.node(db)
	w.Patch(db, `tailnetRef: {name: $W-missing}`)
	w.Condition(db, "Ready=False/NoTailnet")
	w.Patch(w.Tailnet(), `ingressTagAllowlist: ["tag:other-*"]`)
	w.bare(db)
	w.inHeadscale(0)

	w.Patch(w.Tailnet(), `ingressTagAllowlist: null`)
	w.Patch(db, `tailnetRef: {name: $W}`)
	w.inHeadscale(1, w.rejoined(db, old).ID)
}
