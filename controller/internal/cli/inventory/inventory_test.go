package inventory_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/cli/inventory"
	"github.com/tailmoor/tailmoor/test/apiserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const legacy = "apiVersion: tailnet.this-is-fine.io/v1alpha1, "

// The steps follow one cluster through a handover, so they run in order.
func TestHandover(t *testing.T) {
	kinds := []string{v1alpha1.KindTailnet, v1alpha1.KindTailnetIngress, v1alpha1.KindTailnetEgress}
	server, err := apiserver.Start(apiserver.Options{Kinds: kinds})
	must(t, err)
	t.Cleanup(func() { must(t, server.Stop()) })

	t.Run("no legacy group", func(t *testing.T) {
		expect(t, server.Config(), inventory.Text,
			"No object is in tailnet.this-is-fine.io: there is nothing to hand over.\n")
		expect(t, server.Config(), inventory.JSON, "{\n  \"objects\": []\n}\n")
	})
	shop := populate(t, server)
	t.Run("text", func(t *testing.T) {
		expect(t, server.Config(), inventory.Text, `KIND             NAMESPACE     NAME                TWIN   OWNS
Tailnet          -             corp                yes    Secret default/corp-key
TailnetEgress    default       office (deleting)   no     -
TailnetIngress   default       shop                yes    Role "default/two\nlines"
                                                          Secret default/shop-state
TailnetIngress   kube-public   shop                no     -

4 in tailnet.this-is-fine.io, 2 with a twin in tsunaro.io.
`)
	})
	t.Run("json", func(t *testing.T) {
		out, err := run(t, server.Config(), inventory.JSON)
		must(t, err)
		var got struct{ Objects []map[string]any }
		must(t, json.Unmarshal([]byte(out), &got))
		var want map[string]any
		must(t, yaml.Unmarshal([]byte(`{`+legacy+`kind: TailnetIngress, namespace: default, name: shop,
		  uid: "`+string(shop.GetUID())+`", deleting: false, finalizers: [], twin: true, owns: [
		    {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, namespace: default, name: "two\nlines"},
		    {apiVersion: v1, kind: Secret, namespace: default, name: shop-state}]}`), &want))
		if len(got.Objects) != 4 || !cmp.Equal(want, got.Objects[2]) {
			t.Errorf("got %s\nwant four objects, the third %v", out, want)
		}
	})
	t.Run("a forbidden list is not an empty one", func(t *testing.T) {
		config, err := server.ServiceAccountConfig("default", "nobody")
		must(t, err)
		expectError(t, config, "forbidden")
	})
	for _, path := range []string{"/apis", "/apis/tsunaro.io/v1alpha1", "/api/v1/secrets"} {
		t.Run("failure of "+path, func(t *testing.T) { expectError(t, failing(server.Config(), path), "link down") })
	}
	t.Run("the router's CRD with no router", func(t *testing.T) {
		crds, err := apiserver.CRDs([]string{v1alpha1.KindTailnetGateway})
		must(t, err)
		must(t, server.InstallCRDs(crds...))
		expectError(t, server.Config(),
			"refusing to take an inventory: the cluster has the CRD of TailnetGateway.tsunaro.io,")
	})
	t.Run("another legacy kind, in a version that is not preferred", func(t *testing.T) {
		crd := legacyCRD("TailnetRoute", "tailnetroutes", "v0alpha1", apiextensionsv1.ClusterScoped)
		must(t, server.InstallCRDs(crd))
		refused := func(context.Context) (bool, error) {
			_, err := run(t, server.Config(), inventory.Text)
			return err != nil && strings.Contains(err.Error(), "TailnetRoute.tailnet.this-is-fine.io"), nil
		}
		must(t, wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, time.Minute, true, refused))
	})
}

func TestUnknownFormatIsRefused(t *testing.T) {
	if _, err := run(t, &rest.Config{}, "yaml"); err == nil || !strings.Contains(err.Error(), "use text or json") {
		t.Errorf("got %v, want the formats that exist", err)
	}
}

// populate installs the legacy group with a handover half done, and returns the ingress default/shop.
func populate(t *testing.T, server *apiserver.Server) *unstructured.Unstructured {
	must(t, server.InstallCRDs(
		legacyCRD("Tailnet", "tailnets", "v1alpha1", apiextensionsv1.ClusterScoped),
		legacyCRD("TailnetIngress", "tailnetingresses", "v1alpha1", apiextensionsv1.NamespaceScoped),
		legacyCRD("TailnetEgress", "tailnetegresses", "v1alpha1", apiextensionsv1.NamespaceScoped),
	))
	create := func(text string, owners ...*unstructured.Unstructured) *unstructured.Unstructured {
		u := &unstructured.Unstructured{}
		must(t, yaml.Unmarshal([]byte("{"+text+"}"), u))
		for _, o := range owners {
			u.SetOwnerReferences([]metav1.OwnerReference{
				{APIVersion: o.GetAPIVersion(), Kind: o.GetKind(), Name: o.GetName(), UID: o.GetUID()},
			})
		}
		must(t, server.Client().Create(t.Context(), u))
		return u
	}
	corp := create(legacy + "kind: Tailnet, metadata: {name: corp}")
	shop := create(legacy + "kind: TailnetIngress, metadata: {name: shop, namespace: default}")
	create(legacy + "kind: TailnetIngress, metadata: {name: shop, namespace: kube-public}")
	office := create(legacy + `kind: TailnetEgress,
	  metadata: {name: office, namespace: default, finalizers: [example.com/node]}`)
	must(t, server.Client().Delete(t.Context(), office))

	create(`apiVersion: tsunaro.io/v1alpha1, kind: Tailnet, metadata: {name: corp},
	  spec: {server: "https://a", apiSecretRef: {name: a}}`)
	migrated := create(`apiVersion: tsunaro.io/v1alpha1, kind: TailnetIngress,
	  metadata: {name: shop, namespace: default},
	  spec: {tailnetRef: {name: corp}, allowFrom: [a@], exposes: [{name: a, port: 1, backend: {service: a, port: 1}}]}`)

	create("apiVersion: v1, kind: Secret, metadata: {name: corp-key, namespace: default}", corp)
	create("apiVersion: v1, kind: Secret, metadata: {name: shop-state, namespace: default}", shop)
	create(`apiVersion: rbac.authorization.k8s.io/v1, kind: Role,
	  metadata: {name: "two\nlines", namespace: default}`, shop)
	create("apiVersion: v1, kind: ConfigMap, metadata: {name: of-the-new-one, namespace: default}", migrated)
	create("apiVersion: v1, kind: ConfigMap, metadata: {name: of-nobody, namespace: default}")
	return shop
}

func legacyCRD(
	kind, plural, version string, scope apiextensionsv1.ResourceScope,
) *apiextensionsv1.CustomResourceDefinition {
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: plural + "." + v1alpha1.LegacyGroup},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: v1alpha1.LegacyGroup,
			Scope: scope,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind, Plural: plural},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: version, Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{
					OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object"},
				},
			}},
		},
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func intercept(config *rest.Config, before func(*http.Request) error) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if err := before(r); err != nil {
				return nil, err
			}
			return next.RoundTrip(r)
		})
	})
	return config
}

func failing(config *rest.Config, path string) *rest.Config {
	return intercept(config, func(r *http.Request) error {
		if r.URL.Path == path {
			return errors.New("link down")
		}
		return nil
	})
}

// run takes an inventory, and fails the test if that writes to the cluster or asks for a Secret's data.
func run(t *testing.T, config *rest.Config, format inventory.Format) (string, error) {
	config = intercept(config, func(r *http.Request) error {
		if r.Method != http.MethodGet {
			t.Errorf("sent %s %s", r.Method, r.URL.Path)
		}
		onlyMetadata := strings.Contains(r.Header.Get("Accept"), "as=PartialObjectMetadataList")
		if strings.Contains(r.URL.Path, "secrets") && !onlyMetadata {
			t.Errorf("asked for whole Secrets: %s", r.URL.Path)
		}
		return nil
	})
	var out strings.Builder
	err := inventory.Run(t.Context(), config, &out, format)
	return out.String(), err
}

func expect(t *testing.T, config *rest.Config, format inventory.Format, want string) {
	t.Helper()
	got, err := run(t, config, format)
	must(t, err)
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func expectError(t *testing.T, config *rest.Config, want string) {
	t.Helper()
	out, err := run(t, config, inventory.Text)
	if err == nil || !strings.Contains(err.Error(), want) || out != "" {
		t.Errorf("got %q and %v, want no output and an error with %q", out, err, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
