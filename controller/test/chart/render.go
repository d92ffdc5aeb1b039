package chart

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/tailmoor/tailmoor/test/checkout"
)

const (
	// Release is the name under which the chart is rendered.
	Release = "tailmoor"
	// Controller names the controller's Deployment, ServiceAccount, roles and bindings.
	Controller = Release + "-controller"
)

// Dir returns the chart's folder in the checkout that holds the working directory.
func Dir() (string, error) { return checkout.Path("deploy/chart") }

// Render returns the objects of a release in the namespace, in the order of installation. The
// arguments go to helm template: Render("tailnet-system", "--set", "crds.install=false").
func Render(namespace string, args ...string) ([]*unstructured.Unstructured, error) {
	dir, err := Dir()
	if err != nil {
		return nil, err
	}
	if err := checkout.DependOn(dir); err != nil {
		return nil, err
	}
	// Without a version, an older helm assumes a Kubernetes that the chart refuses.
	template := []string{"template", Release, dir, "--namespace", namespace, "--kube-version", "1.34.0"}
	cmd := exec.Command("helm", append(template, args...)...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+os.DevNull)
	var complaint bytes.Buffer
	cmd.Stderr = &complaint
	rendered, err := cmd.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return nil, errors.New("helm is not on the PATH: install it, or use make test, which does")
	}
	if err != nil {
		return nil, fmt.Errorf("helm template: %w: %s", err, &complaint)
	}
	return Decode(rendered)
}

// Decode returns the objects in a stream of YAML documents.
func Decode(documents []byte) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(documents))
	for {
		var object *unstructured.Unstructured
		switch err := decoder.Decode(&object); {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, err
		case object != nil:
			objects = append(objects, object)
		}
	}
}
