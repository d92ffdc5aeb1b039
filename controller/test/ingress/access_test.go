package ingress_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
)

// admits waits until an ingress's agent has loaded an envelope whose first target admits just these users.
func (w world) admits(ref plan.Ref, users ...uint64) {
	w.T.Helper()
	w.Eventually(fmt.Sprintf("%s admits the users %v", ref.Name, users), func() error {
		e := w.Node.Envelope(ref)
		if e == nil {
			return fmt.Errorf("it has no envelope")
		}
		var admitted []uint64
		for _, set := range e.Callers {
			if slices.Contains(e.Routes[0].Access.Allow, set.Name) {
				admitted = append(admitted, set.Users...)
			}
		}
		slices.Sort(admitted)
		if !slices.Equal(admitted, users) {
			return fmt.Errorf("it admits %v", admitted)
		}
		return nil
	})
}

func (w world) user(name string) uint64 {
	w.T.Helper()
	text, err := w.Headscale.CreateUser(w.T.Context(), name)
	w.Must(err)
	id, err := strconv.ParseUint(text, 10, 64)
	w.Must(err)
	return id
}

func TestAChangeOfWhoIsAdmittedRestartsNothing(t *testing.T) {
	w := parallel(t, "")
	web := w.serve("web", ownTLS, plaintext)
	w.admits(web)
	demo := w.user("demo@")
	admin := w.user("admin@")
	w.admits(web, demo)

	w.SetBase(strings.Replace(fixture.BasePolicy, `["demo@"]`, `["admin@"]`, 1))
	w.admits(web, admin)
	w.Patch(web, "suspend: true")
	w.Condition(web, "Ready=False/Suspended")
	w.admits(web)
	w.Patch(web, "suspend: false")
	w.Ready(web)
	w.admits(web, admin)
	w.started(web, 1)
}

func TestWhatHoldsUpAnEnvelopeDoesNotHoldUpTakingAccessAway(t *testing.T) {
	for name, c := range map[string]struct{ tailnet, reason string }{
		"a missing CA of the server": {`caConfigMapRef: {name: $W-gone}`, "ServerCAMissing"},
		"names that the certificate lacks": {
			`dns: {ingressNameTemplate: "{name}.other.example", ingressAliasTemplate: null}`, "TLSCertificateMismatch",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := parallel(t, "")
			demo := w.user("demo@")
			admin := w.user("admin@")
			web := w.Declare(w.Ingress("web"), spec(`allowFrom: ["group:staff", "group:admins"], `, ownTLS, plaintext))
			w.Ready(web)
			w.admits(web, demo, admin)
			w.Patch(w.Tailnet(), c.tailnet)
			w.Condition(web, "Ready=False/"+c.reason)

			w.Patch(web, `allowFrom: ["group:admins"]`)
			w.admits(web, admin)
			w.started(web, 1)
		})
	}
}

func TestAControllerThatStartsWithoutHeadscaleKeepsWhoIsAdmitted(t *testing.T) {
	w := alone(t, "")
	demo := w.user("demo@")
	admin := w.user("admin@")
	db := w.Declare(w.Ingress("db"), spec(`allowFrom: ["group:staff", "group:admins"], `, tcp))
	w.Ready(db)
	w.admits(db, demo, admin)
	w.Must(w.Headscale.Stop())
	w.RestartController(t)

	w.Patch(db, `allowFrom: ["group:admins"]`)
	w.admits(db, admin)
	w.Must(w.Headscale.Resume(t.Context()))
}

func TestNoFirstKeyIsMintedOnAnOpenTailnetWithoutTrust(t *testing.T) {
	w := parallel(t, `{policy: null, trustedNamespaces: null}`)
	db := w.declare("db", tcp)
	w.Says(db, "Ready=False/NamespaceNotTrusted", `"$W"`, "spec.trustedNamespaces")
	w.look(db)
	equal(w, "the keys minted", w.minted(), 0)

	w.Patch(w.Tailnet(), `trustedNamespaces: ["w*"]`)
	w.Ready(db)
	node := w.node(db)
	w.Patch(w.Tailnet(), `trustedNamespaces: null`)
	w.look(db)
	w.Ready(db)
	w.inHeadscale(1, node.ID)
}
