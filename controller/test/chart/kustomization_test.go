package chart_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/tailmoor/tailmoor/controller/test/chart"
)

func TestTheKustomizationListsTheChartsObjects(t *testing.T) {
	t.Parallel()
	deploy := filepath.Dir(must(chart.Dir())(t))
	var kustomization struct{ Resources []string }
	err := yaml.Unmarshal(must(os.ReadFile(filepath.Join(deploy, "kustomization.yaml")))(t), &kustomization)
	if err != nil {
		t.Fatal(err)
	}
	var listed []*unstructured.Unstructured
	for _, file := range kustomization.Resources {
		listed = append(listed, must(chart.Decode(must(os.ReadFile(filepath.Join(deploy, file)))(t)))(t)...)
	}
	if diff := difference(t, render(t), listed); diff != "" {
		t.Errorf("run make generate (-chart +kustomization):\n%s", diff)
	}
}

// difference compares two installations but for what only one tool needs: Helm's annotation, and
// the Namespace, which Helm makes itself.
func difference(t *testing.T, helm, kustomize []*unstructured.Unstructured) string {
	t.Helper()
	index := func(objects []*unstructured.Unstructured) map[string]string {
		byName := map[string]string{}
		for _, object := range objects {
			annotations := object.GetAnnotations()
			delete(annotations, "helm.sh/resource-policy")
			if len(annotations) == 0 {
				annotations = nil
			}
			object.SetAnnotations(annotations)
			text := must(yaml.Marshal(object))(t)
			if object.GetKind() == "CustomResourceDefinition" { // Too long to show.
				text = fmt.Appendf(nil, "%x", sha256.Sum256(text))
			}
			if object.GetKind() != "Namespace" {
				byName[object.GetKind()+"/"+object.GetName()] = string(text)
			}
		}
		return byName
	}
	return cmp.Diff(index(helm), index(kustomize))
}
