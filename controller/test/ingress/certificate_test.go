package ingress_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/pki"
)

func (w world) setPair(name string, cert, key []byte) {
	w.T.Helper()
	w.SetSecret(w.Name, name, map[string]string{corev1.TLSCertKey: string(cert), corev1.TLSPrivateKeyKey: string(key)})
}

func TestAnAgentWaitsForAUsableCertificate(t *testing.T) {
	w := parallel(t, "")
	web := w.declare("web", `tls: {secretName: own}, `, plaintext)
	name := w.expand("web.$W." + fixture.Zone)
	now := time.Now()
	blocked := func(reason, text string) {
		t.Helper()
		w.Says(web, "TLSReady=False/"+reason, "the Secret own", text)
		w.Condition(web, "Ready=False/"+reason)
		expose := w.status(web).Exposes[0]
		equal(w, "the expose", fmt.Sprint(*expose.TLSReady, " ", expose.Reason), "false "+reason)
	}
	blocked("TLSSecretMissing", "does not exist")
	for _, step := range []struct {
		reason, text string
		leaf         pki.Leaf
	}{
		{
			"TLSSecretInvalid",
			"does not match",
			pki.Leaf{CertPEM: w.CA.Issue(name).CertPEM, KeyPEM: w.CA.Issue(name).KeyPEM},
		},
		{"TLSCertificateMismatch", "does not cover " + name, w.CA.Issue("other.example.com")},
		{"TLSCertificateExpired", "expired at", w.CA.IssueBetween(now.Add(-2*time.Hour), now.Add(-time.Hour), name)},
		{
			"TLSCertificatePending",
			"not valid before",
			w.CA.IssueBetween(now.Add(time.Hour), now.Add(2*time.Hour), name),
		},
	} {
		w.setPair("own", step.leaf.CertPEM, step.leaf.KeyPEM)
		blocked(step.reason, step.text)
	}
	w.started(web, 0)

	asSaved := func(text []byte) []byte { return []byte("\ufeff" + strings.ReplaceAll(string(text), "\n", "\r\n")) }
	good := w.CA.Issue(name)
	w.setPair("own", asSaved(good.CertPEM), asSaved(good.KeyPEM))
	w.Ready(web)

	brief := w.CA.IssueBetween(now.Add(-time.Hour), time.Now().Add(2*time.Second), name)
	w.setPair("own", brief.CertPEM, brief.KeyPEM)
	blocked("TLSCertificateExpired", "expired at")
	w.started(web, 1)
	equal(w, "the keys minted", w.minted(), 1)
}

// listen returns a function that gives an agent's own latest status.
func (w world) listen(ref plan.Ref) func() *envelope.Status {
	var latest atomic.Pointer[envelope.Status]
	w.Node.EditStatus(ref, latest.Store)
	w.Until("the agent reports", func() bool { return latest.Load() != nil })
	return latest.Load
}

func TestNewContentReachesTheSamePod(t *testing.T) {
	w := parallel(t, "")
	web := w.declare("web", ownTLS, verified)
	db := w.declare("db", tcp)
	w.Ready(web, db)
	agent := w.listen(web)
	generations := []int64{w.deployment(web).Generation, w.deployment(db).Generation}

	leaf := w.CA.IssueBetween(time.Now().Add(-time.Hour), time.Now().Add(99*time.Hour),
		w.expand("web.$W."+fixture.Zone))
	w.setPair("tls", leaf.CertPEM, leaf.KeyPEM)
	w.Until("the agent has the new certificate", func() bool {
		return agent().Certificates[0].Digest == envelope.Digest(leaf.CertPEM)
	})
	w.Until("the status has its date", func() bool {
		return w.status(web).TLSNotAfter.Time.Equal(leaf.TLS.Leaf.NotAfter)
	})

	w.remove(&corev1.ConfigMap{ObjectMeta: w.meta("backend-ca")})
	w.Until("the agent has lost the CA", func() bool { return agent().Backends[0].CABundle.Error != "" })
	w.Says(web, "Ready=False/BackendCAInvalid", "backend-ca", "missing")
	w.SetConfigMap(w.Name, "backend-ca", "ca.crt", "no PEM")
	w.Says(web, "BackendsReachable=False/BackendCAInvalid", "not well-formed")
	ca := pki.NewCA("next").PEM()
	w.SetConfigMap(w.Name, "backend-ca", "ca.crt", string(ca))
	w.Until("the agent has the new CA", func() bool {
		return agent().Backends[0].CABundle.Digest == envelope.Digest(ca)
	})

	w.Patch(db, `exposes: [{name: db, port: 3306, backend: {service: other, port: 3307}}]`)
	w.Ready(db)
	e := w.Node.Envelope(db)
	equal(w, "the target of a ready agent", fmt.Sprint(e.Listeners[0].Port, " ", e.Backends[0].Address),
		w.expand("3306 other.$W.svc.cluster.local.:3307"))

	w.Patch(web, `allowFrom: ["group:admins", "group:staff"]`)
	w.Patch(w.Tailnet(), `{apiUrl: "`+w.Headscale.URL+`/", authKeyLifetime: 2h, headscale: {version: "0.29.2"}}`)
	w.look(web, db)
	w.Ready(web, db)
	w.started(web, 1)
	w.started(db, 1)
	equal(w, "the Deployments' generations",
		[]int64{w.deployment(web).Generation, w.deployment(db).Generation}, generations)
}

var installing sync.Mutex

func certificateCRD() *apiextensionsv1.CustomResourceDefinition {
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: "certificates.cert-manager.io"},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: "cert-manager.io", Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: "Certificate", Plural: "certificates"},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1", Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{
					OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{
						Type:                   "object",
						XPreserveUnknownFields: new(true),
					},
				},
			}},
		},
	}
}

func (w world) installCertManager() {
	w.T.Helper()
	installing.Lock()
	defer installing.Unlock()
	if crd := certificateCRD(); !w.Get("", crd.Name, crd.DeepCopy()) {
		w.Must(w.Server.InstallCRDs(crd))
	}
}

// certificate returns the ingress's Certificate, or nil.
func (w world) certificate(ref plan.Ref) *unstructured.Unstructured {
	w.T.Helper()
	certificate := &unstructured.Unstructured{}
	certificate.SetGroupVersionKind(plan.CertificateKind)
	if !w.Get(w.Name, ref.Name+"-tls", certificate) {
		return nil
	}
	return certificate
}

// issue plays cert-manager, once a Certificate names the issuer, such as "Issuer/ca" or "Kind.group/ca".
// It returns the names that were asked for.
func (w world) issue(ref plan.Ref, issuer string) (names []string) {
	w.T.Helper()
	kind, name, _ := strings.Cut(issuer, "/")
	kind, group, _ := strings.Cut(kind, ".")
	group = cmp.Or(group, "cert-manager.io")
	var secretName string
	w.Until("a Certificate names "+issuer, func() bool {
		certificate := cmp.Or(w.certificate(ref), &unstructured.Unstructured{})
		names, _, _ = unstructured.NestedStringSlice(certificate.Object, "spec", "dnsNames")
		secretName, _, _ = unstructured.NestedString(certificate.Object, "spec", "secretName")
		asked, _, _ := unstructured.NestedStringMap(certificate.Object, "spec", "issuerRef")
		return asked["kind"] == kind && asked["name"] == name && asked["group"] == group
	})
	leaf := w.CA.Issue(names...)
	w.Apply(fmt.Sprintf(`
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  namespace: $W
  name: %s
  annotations: {cert-manager.io/certificate-name: %s-tls, cert-manager.io/issuer-name: %s,
    cert-manager.io/issuer-kind: %s, cert-manager.io/issuer-group: %s}
stringData: {tls.crt: %q, tls.key: %q}`, secretName, ref.Name, name, kind, group, leaf.CertPEM, leaf.KeyPEM))
	return names
}

func TestCertManagerMayBeInstalledAfterTheIngress(t *testing.T) {
	w := alone(t, "")
	crd := certificateCRD()
	w.Must(client.IgnoreNotFound(w.Client.Delete(t.Context(), crd)))
	w.Until("cert-manager is absent", func() bool { return !w.Get("", crd.Name, crd) })
	web := w.declare("web", `tls: {issuerRef: {name: ca}}, `, plaintext)
	w.Says(web, "Ready=False/CertManagerMissing", "cert-manager is not installed", "spec.tls.secretName")
	w.Condition(web, "TLSReady=False/CertManagerMissing")

	w.installCertManager()
	w.poke(web)
	w.Says(web, "Ready=False/TLSCertificatePending", "describe certificate web-tls")
	w.started(web, 0)
	w.issue(web, "Issuer/ca")
	w.Ready(web)
	equal(w, "the Secret in the status", w.status(web).TLSSecretName, "web-tls")
}

func TestAnExternalIssuerReplacesOneOfTheSameNameAndKind(t *testing.T) {
	w := parallel(t, "")
	w.installCertManager()
	web := w.declare("web", `tls: {issuerRef: {name: ca}}, `, plaintext)
	w.issue(web, "Issuer/ca")
	w.Ready(web)

	w.Patch(web, `tls: {issuerRef: {group: example.com}}`)
	w.Condition(web, "Ready=False/TLSCertificatePending")
	w.atZero(web)
	w.issue(web, "Issuer.example.com/ca")
	w.Ready(web)
}

func TestACertificateFollowsTheNamesAndTheSource(t *testing.T) {
	w := parallel(t, `defaults: {tls: {issuerRef: {name: corp, kind: ClusterIssuer}}}`)
	w.installCertManager()
	web := w.declare("web", `exposes: [
  {name: web, port: 443, mode: http, alias: true, backend: {service: web, port: 80}},
  {name: api, port: 443, mode: http, dnsLabel: api, backend: {service: api, port: 80}}]`)
	equal(w, "the Certificate's names", w.issue(web, "ClusterIssuer/corp"),
		[]string{w.expand("api.$W." + fixture.Zone), "web." + fixture.Zone, w.expand("web.$W." + fixture.Zone)})
	w.Ready(web)

	// The agent would refuse its certificate if it were told the new names first.
	renamed := w.expand("web-$W." + fixture.Zone)
	w.Patch(w.Tailnet(), `dns: {ingressNameTemplate: "{name}-{namespace}.`+fixture.Zone+`"}`)
	w.Condition(web, "Ready=False/TLSCertificatePending")
	files := read(w, web.WorkloadName(), &corev1.ConfigMap{})
	if strings.Contains(files.Data[plan.KeyEnvelope], renamed) {
		t.Error("the envelope has names that the certificate lacks")
	}
	w.issue(web, "ClusterIssuer/corp")
	w.Ready(web)
	if names := w.Node.Envelope(web).Certificates[0].Hosts; !slices.Contains(names, renamed) {
		t.Errorf("the agent serves %v", names)
	}
	w.started(web, 1)

	// The default issuer does not stand in for a Secret that is missing.
	w.Patch(web, `tls: {secretName: none}`)
	w.Condition(web, "Ready=False/TLSSecretMissing")
	w.atZero(web)
	equal(w, "the Certificate of another source", w.certificate(web), nil)

	w.Patch(web, `tls: {secretName: null, issuerRef: {name: team}}`)
	w.Condition(web, "Ready=False/TLSCertificatePending")
	w.atZero(web)
	w.issue(web, "Issuer/team")
	w.Ready(web)
	w.Delete(web)
	w.Gone(web)
	equal(w, "the Certificate of a deleted ingress", w.certificate(web), nil)
}

func TestAnIssuerOverwritesNoForeignSecretOrCertificate(t *testing.T) {
	w := parallel(t, `defaults: {tls: {issuerRef: {name: ca}}}`)
	w.installCertManager()
	w.TLSSecret("early-tls")
	w.Apply(`{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {namespace: $W, name: taken-tls}, ` +
		`spec: {secretName: theirs}}`)
	theirs := w.certificate(w.Ingress("taken"))
	early := w.declare("early", plaintext)
	late := w.declare("late", plaintext)
	taken := w.declare("taken", plaintext)
	w.Condition(late, "Ready=False/TLSCertificatePending")
	w.TLSSecret("late-tls")
	for _, ref := range []plan.Ref{early, late} {
		w.Says(ref, "Ready=False/TLSSecretInvalid", ref.Name+"-tls", "not overwritten")
		equal(w, "the Certificate of "+ref.Name, w.certificate(ref), nil)
		equal(w, "a Deployment of "+ref.Name, w.Get(w.Name, ref.WorkloadName(), &appsv1.Deployment{}), false)
	}
	w.Says(taken, "Ready=False/"+v1alpha1.ReasonTLSSecretInvalid, "Certificate $W/taken-tls")
	w.Delete(taken)
	w.Gone(taken)
	w.untouched(theirs)
}
