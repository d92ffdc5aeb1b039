//go:build conformance

package conformance_test

import (
	"errors"
	"io"
	"io/fs"
	"slices"
	"testing"
	"testing/fstest"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/gateway-api/conformance"
)

const smallBaseFile = "small-base.json"

// smallBase returns upstream's base manifests with only the named Gateways and Deployments. The set-up
// waits for a Pod in each of its three namespaces, so each needs a Deployment.
func smallBase(t *testing.T, names []string) fs.FS {
	t.Helper()
	file, err := conformance.Manifests.Open("base/manifests.yaml")
	check(t, err)
	defer file.Close()
	decoder := yaml.NewYAMLToJSONDecoder(file)
	var kept []byte
	for {
		var object unstructured.Unstructured
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return fstest.MapFS{smallBaseFile: {Data: kept}}
		}
		check(t, err)
		kind := object.GetKind()
		hasPods := kind == "Gateway" || kind == "Deployment"
		if kind == "" || hasPods && !slices.Contains(names, object.GetName()) {
			continue
		}
		if kind == "Deployment" {
			check(t, unstructured.SetNestedField(object.Object, int64(1), "spec", "replicas"))
		}
		text, err := object.MarshalJSON()
		check(t, err)
		kept = append(kept, text...)
	}
}
