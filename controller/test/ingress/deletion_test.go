package ingress_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
)

func (w world) adminMeta(suffix string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: fixture.Namespace, Name: w.Name + suffix}
}

func TestDeletionFinishesInAnyOrder(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(world, plan.Ref){
		"its node first": func(w world, db plan.Ref) {
			w.Must(w.Headscale.Client.DeleteNode(w.T.Context(), w.status(db).NodeID))
			w.Delete(db)
		},
		"the bootstrap Secret first": func(w world, db plan.Ref) {
			w.remove(&corev1.Secret{ObjectMeta: w.adminMeta("-bootstrap")})
			w.Delete(db)
		},
		"together with the Tailnet": func(w world, db plan.Ref) {
			w.Delete(db)
			w.Delete(w.Tailnet())
			w.Gone(w.Tailnet())
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := parallel(t, "")
			db := w.serve("db", tcp)
			remove(w, db)
			w.Gone(db)
			w.bare(db)
			w.inHeadscale(0)
			read(w, "tls", &corev1.Secret{})
		})
	}
}

func TestWithNoWayToHeadscaleTheNodeIsRemovedLater(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]func(world) (mend func()){
		"no Tailnet": func(w world) func() {
			w.LoseTailnet()
			return func() { w.CreateTailnet("") }
		},
		"no CA": func(w world) func() {
			w.remove(&corev1.ConfigMap{ObjectMeta: w.adminMeta("-ca")})
			w.Condition(w.Tailnet(), "ApiReachable=False/ServerCAMissing")
			return func() { w.SetConfigMap(fixture.Namespace, w.Name+"-ca", "ca.crt", string(w.Headscale.CAPEM)) }
		},
		"no API key": func(w world) func() {
			w.LoseTailnet()
			w.remove(&corev1.Secret{ObjectMeta: w.adminMeta("-bootstrap")})
			w.remove(&corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Namespace: fixture.Namespace, Name: w.expand("tailnet-$W-working-key")},
			})
			w.CreateTailnet("")
			w.Condition(w.declare("new", tcp), "Ready=False/NoAPIKey")
			w.Delete(w.Ingress("new"))
			return func() {
				w.SetSecret(fixture.Namespace, w.Name+"-bootstrap", map[string]string{"apiKey": w.Headscale.APIKey})
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := parallel(t, "")
			db := w.serve("db", tcp)
			node := w.node(db)
			mend := cut(w)
			w.Delete(db)
			w.Gone(db)
			w.announced(db, "NodeLeftBehind")
			equal(w, "the children", len(w.children(db)), 0)
			w.inHeadscale(1, node.ID)
			mend()
			w.bare(db)
			w.inHeadscale(0)
		})
	}
}

func TestWithHeadscaleDownDeletionSaysWhyAndHasAWayOut(t *testing.T) {
	w := parallel(t, "")
	patient := w.declare("patient", tcp)
	hasty := w.declare("hasty", tcp)
	w.Ready(patient, hasty)
	w.Must(w.Headscale.Stop())
	for _, ref := range []plan.Ref{patient, hasty} {
		w.Delete(ref)
		w.Says(ref, "Ready=False/Deleting", "remove the finalizer tsunaro.io/cleanup", "the key and the node")
		w.Until("the agent has stopped", func() bool { return len(w.children(ref))+len(w.pods(ref)) == 0 })
	}
	w.DropFinalizers(hasty)
	w.Gone(hasty)

	w.Must(w.Headscale.Resume(t.Context()))
	w.Gone(patient)
	w.bare(patient)
	w.bare(hasty)
	w.inHeadscale(0)
}

func TestADamagedRecordIsReportedAndCostsNoNode(t *testing.T) {
	w := parallel(t, "")
	db := w.declare("db", tcp)
	other := w.declare("other", tcp)
	w.Ready(db, other)
	record := w.record(db)
	w.merge(record.DeepCopy(), `{"data":{"record.json":"{\"format\": 2}"}}`)
	w.Says(db, "Ready=False/WorkloadBlocked", record.Name, "format 1")
	w.Delete(db)
	w.Says(db, "Ready=False/Deleting", record.Name)
	equal(w, "the nodes", len(w.Nodes()), 2)

	record.ResourceVersion = ""
	w.Must(w.Client.Update(t.Context(), record))
	w.Gone(db)
	w.inHeadscale(1, w.status(other).NodeID)
}
