package admission

import (
	"slices"
	"strings"
	"testing"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/test/apiserver"
)

// earlierGroup keeps the CRDs that these tests change apart from those of the others.
const earlierGroup = "earlier.example.com"

type schemaProps = apiextensionsv1.JSONSchemaProps

// installEarlier installs a kind with an edit to the schema of its spec, and
// returns the function that upgrades it to the present schema.
func installEarlier(t *testing.T, kind string, edit func(spec map[string]schemaProps)) (upgrade func()) {
	crds, err := apiserver.CRDs([]string{kind})
	must(t, err)
	present := crds[0]
	present.Spec.Group = earlierGroup
	present.Name = present.Spec.Names.Plural + "." + earlierGroup
	earlier := present.DeepCopy()
	edit(earlier.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties)
	must(t, server.InstallCRDs(earlier))
	return func() {
		stored := &apiextensionsv1.CustomResourceDefinition{}
		must(t, server.Client().Get(t.Context(), client.ObjectKeyFromObject(present), stored))
		patch := client.MergeFrom(stored.DeepCopy())
		stored.Spec.Versions = present.Spec.Versions
		must(t, server.Client().Patch(t.Context(), stored, patch))
	}
}

// applyEarlier applies a sample in earlierGroup, and returns it as it is stored.
func applyEarlier(t *testing.T, kind, edits string, options ...client.ApplyOption) (*unstructured.Unstructured, error) {
	u := sample(t, kind, "apiVersion = "+earlierGroup+"/v1alpha1; "+edits)
	options = append(options, client.FieldOwner("gitops"))
	return u, server.Client().Apply(t.Context(), client.ApplyConfigurationFromUnstructured(u), options...)
}

func awaitSchema(t *testing.T, inUse func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !inUse(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the API server does not use the schema")
		}
	}
}

func TestAStoredGatewayKeepsAdvertisingEgressTargets(t *testing.T) {
	t.Parallel()
	upgrade := installEarlier(t, gateway, func(spec map[string]schemaProps) {
		field := spec["routes"].Properties["advertiseEgressTargets"]
		field.Default = &apiextensionsv1.JSON{Raw: []byte("true")}
		spec["routes"].Properties["advertiseEgressTargets"] = field
	})
	advertises := func(name string, options ...client.ApplyOption) bool {
		u, err := applyEarlier(t, gateway, "spec.routes.advertiseEgressTargets = null; metadata.name = "+name,
			options...)
		must(t, err)
		value, _, err := unstructured.NestedBool(u.Object, "spec", "routes", "advertiseEgressTargets")
		must(t, err)
		return value
	}
	advertises("stored")
	upgrade()
	awaitSchema(t, func() bool { return !advertises("new", client.DryRunAll) })
	if !advertises("stored") {
		t.Error("applying the same manifest again has turned it off")
	}
}

func TestATailnetThatIsStoredWithAPathCanStillBeWritten(t *testing.T) {
	t.Parallel()
	upgrade := installEarlier(t, tailnet, func(spec map[string]schemaProps) {
		url := spec["server"]
		url.XValidations = slices.DeleteFunc(url.XValidations, func(rule apiextensionsv1.ValidationRule) bool {
			return strings.Contains(rule.Message, "no path")
		})
		spec["server"] = url
	})
	const withPath = "spec.server = https://example.com/headscale"
	_, err := applyEarlier(t, tailnet, withPath)
	must(t, err)
	upgrade()
	awaitSchema(t, func() bool {
		_, err := applyEarlier(t, tailnet, withPath+"; metadata.name = new", client.DryRunAll)
		return err != nil
	})

	stored, err := applyEarlier(t, tailnet, withPath+"; spec.authKeyLifetime = 2h")
	must(t, err)
	status := client.RawPatch(types.MergePatchType, []byte(`{"status":{"observedGeneration":2}}`))
	must(t, server.Client().Status().Patch(t.Context(), stored, status))
	if _, err := applyEarlier(t, tailnet, withPath+"2"); err == nil {
		t.Error("another path is accepted")
	}
}
