package chart_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/test/chart"
	"github.com/tailmoor/tailmoor/test/apiserver"
)

func TestAReleaseAddsCRDsAndItsIngressClassAndNeverRemovesThem(t *testing.T) {
	t.Parallel()
	server := must(apiserver.Start(apiserver.Options{Kinds: []string{}}))(t)
	defer func() {
		if err := server.Stop(); err != nil {
			t.Error(err)
		}
	}()
	home := t.TempDir()
	dir := must(chart.Dir())(t)
	kubeconfig := filepath.Join(home, "kubeconfig")
	if err := os.WriteFile(kubeconfig, server.Kubeconfig(), 0o600); err != nil {
		t.Fatal(err)
	}

	const original, all = "--set=crds.originalKindsOnly=true", "--set=crds.originalKindsOnly=false"
	const class = "--set=ingressClass.tailnet=corp"
	for _, step := range []struct {
		args    []string
		refusal string
		crds    int
	}{
		{args: []string{"install", chart.Release, dir, "--create-namespace", original, class}, crds: 3},
		{args: []string{"upgrade", chart.Release, dir, all, class}, crds: 6},
		{args: []string{"uninstall", chart.Release}, crds: 6},
		{args: []string{"install", chart.Release, dir, original}, refusal: "crds.originalKindsOnly", crds: 6},
		{args: []string{"install", chart.Release, dir, class}, crds: 6},
	} {
		cmd := exec.Command("helm", append(step.args, "--namespace", namespace)...)
		// None of the user's settings, which could name another cluster.
		cmd.Env = []string{"HOME=" + home, "KUBECONFIG=" + kubeconfig}
		output, err := cmd.CombinedOutput()
		if (err != nil) != (step.refusal != "") || !strings.Contains(string(output), step.refusal) {
			t.Fatalf("helm %q: %v\n%s", step.args, err, output)
		}
		var crds apiextensionsv1.CustomResourceDefinitionList
		if err := server.Client().List(t.Context(), &crds); err != nil {
			t.Fatal(err)
		}
		class := &networkingv1.IngressClass{}
		if err := server.Client().Get(t.Context(), client.ObjectKey{Name: "tailmoor"}, class); err != nil {
			t.Fatalf("after helm %q: %v", step.args, err)
		}
		standing := 0
		for _, crd := range crds.Items {
			if crd.DeletionTimestamp == nil {
				standing++
			}
		}
		if standing != step.crds {
			t.Fatalf("after helm %q there are %d CRDs, want %d", step.args, standing, step.crds)
		}
	}
}
